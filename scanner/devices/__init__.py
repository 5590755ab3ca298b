"""Motor and spectrometer drivers, and connecting to them."""
