"""Recipes, run folders, records and the training loop, for every task."""
