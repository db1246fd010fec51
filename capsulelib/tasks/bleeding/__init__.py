"""Bleeding segmentation: what to train, and how to score it."""
