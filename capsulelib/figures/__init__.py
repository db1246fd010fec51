"""Tables and arrays in, matplotlib figures out. Nothing here knows a model."""
