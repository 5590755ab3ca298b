"""From a cube to numbers about the crop: the canopy, indices, unusual pixels and spectra."""

from scanner.analysis.canopy import VEGETATION_RULE, valid_pixels
from scanner.analysis.indices import BAND_WIDTH_NM, INDICES, compute_index, find_index
from scanner.analysis.region_spectra import Agreement, RegionSpectrum, agreement, spectrum_csv, spectrum_json
from scanner.analysis.summary import Analysis, analyse
from scanner.analysis.unusual import THRESHOLD
from scanner.analysis.views import VIEWS, MapValues, View, ViewOptions, Views, layer_of, map_json, views_of

__all__ = [
    "BAND_WIDTH_NM",
    "INDICES",
    "THRESHOLD",
    "VEGETATION_RULE",
    "VIEWS",
    "Agreement",
    "Analysis",
    "MapValues",
    "RegionSpectrum",
    "View",
    "ViewOptions",
    "Views",
    "agreement",
    "analyse",
    "compute_index",
    "find_index",
    "layer_of",
    "map_json",
    "spectrum_csv",
    "spectrum_json",
    "valid_pixels",
    "views_of",
]
