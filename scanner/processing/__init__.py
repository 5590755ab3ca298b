"""From raw frames to reflectance, indices and a verdict."""
