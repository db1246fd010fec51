"""A whole recording, read in minutes: every model on every frame, and a page of findings."""
