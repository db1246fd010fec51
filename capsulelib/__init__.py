"""Small neural networks for a camera capsule. Research software, not a medical device."""
