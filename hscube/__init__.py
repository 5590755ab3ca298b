"""The ground floor: the cube type, file formats, metrics, colour and synthetic scenes."""
