"""The scan folder, raw.h5 and stored references."""
