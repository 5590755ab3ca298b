"""What a spectrometer says of itself. Drivers read it, and each scan keeps a copy."""

from scanner.request import Strict


class SpectrometerInfo(Strict):
    model: str
    serial_number: str
    wavelengths_nm: list[float]  # one for each pixel of a frame
    nonlinearity: list[float]  # linear = x / polynomial(x), lowest order first; [1.0] if there is none
    dark_pixels: list[int]  # masked from the light; may be empty
    saturation_counts: float  # full scale, in the counts that frames hold
    counts_scale: float  # x = (counts - dark) * counts_scale
    min_exposure_ms: float
    max_exposure_ms: float
