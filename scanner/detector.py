"""What a spectrometer says of itself. Drivers read it, and each scan keeps a copy."""

from hscube.errors import InputError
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
    whole_ms_only: bool = False  # the library would silently cut any fraction off

    def require_exposure(self, exposure_ms: float) -> None:
        within_limits = self.min_exposure_ms <= exposure_ms <= self.max_exposure_ms
        if not within_limits or (self.whole_ms_only and exposure_ms % 1):
            raise InputError(
                f"The {self.model} cannot expose for {exposure_ms:g} ms. Its limits are "
                f"{self.min_exposure_ms:g} and {self.max_exposure_ms:g} ms"
                + (", in whole milliseconds." if self.whole_ms_only else ".")
            )
