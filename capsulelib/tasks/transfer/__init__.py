"""Models for another hospital: a teacher on DINOv2, and the two small models distilled from it."""
