"""Depth from one frame: teachers, the automata that learn from them, and their scores."""
