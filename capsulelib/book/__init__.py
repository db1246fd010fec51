"""What the chapters share: their settings, listings and prose."""
