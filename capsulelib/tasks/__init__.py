"""One folder a task: its data, the recipes of its models, and its per-frame scores."""
