"""The automaton, pretrained networks, and the files that hold their weights."""
