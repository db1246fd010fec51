"""Is anything wrong in this frame? The paper's ensemble, our spotter, and a screen for the chip."""
