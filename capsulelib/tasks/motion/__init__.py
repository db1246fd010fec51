"""The camera's motion, from neighbouring frames and their depth."""
