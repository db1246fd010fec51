"""Neural cellular automata: the model, its randomness, its files and when to stop it."""
