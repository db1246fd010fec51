"""Frames from files, videos, public data sets and the phantom. Nothing here imports torch."""
