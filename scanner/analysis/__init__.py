"""From a cube to numbers about the crop: the canopy, indices, unusual pixels and spectra."""

from scanner.analysis.canopy import VEGETATION_RULE, valid_pixels
from scanner.analysis.comparisons import CompareOptions, compare_paths
from scanner.analysis.indices import BAND_WIDTH_NM, INDICES, compute_index, find_index
from scanner.analysis.inputs import Reading, camera_capture, holds_spectra, open_among_others, open_cube
from scanner.analysis.region_spectra import Agreement, RegionSpectrum, agreement, spectrum_csv, spectrum_json
from scanner.analysis.summary import Analysis, Figures, Statistics, analyse, analyse_spectra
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
    "CompareOptions",
    "Figures",
    "MapValues",
    "Reading",
    "RegionSpectrum",
    "Statistics",
    "View",
    "ViewOptions",
    "Views",
    "agreement",
    "analyse",
    "analyse_spectra",
    "camera_capture",
    "compare_paths",
    "compute_index",
    "find_index",
    "holds_spectra",
    "layer_of",
    "map_json",
    "open_among_others",
    "open_cube",
    "spectrum_csv",
    "spectrum_json",
    "valid_pixels",
    "views_of",
]
