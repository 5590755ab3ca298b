"""A scan's report as one HTML file, which needs no network and runs no script."""

import base64
import math
from contextlib import suppress
from importlib.resources import files

from hscube.bands import bin_bands
from hscube.colour import false_colour, true_colour
from hscube.cube import Cube
from hscube.errors import InputError
from hscube.regions import mean_spectrum
from scanner.analysis import BAND_WIDTH_NM, THRESHOLD, VEGETATION_RULE, Analysis, analyse
from scanner.models import Labels, Source
from scanner.outputs.export import file_stem
from scanner.outputs.pictures import image_png, maps_png, spectra_png, titled_maps
from scanner.store import LoadedCube, ScanFolder, load_cube

_MAPPED = ("NDVI", "NDRE", "PRI")
_PLOTTED_BIN_NM = 2.0
_SHOWN_ELSEWHERE = ("verdict", "notes", "latitude", "longitude", *Labels().as_attrs(""))


def report_html(result: LoadedCube) -> str:
    import jinja2  # only a report needs it

    cube = result.cube
    analysis = analyse(cube)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(png=_data_url, number=_number, percent=_percent)
    template = environment.from_string((files(__package__) / "report.html").read_text("utf-8"))
    return template.render(
        result=result,
        labels=result.labels.model_dump(exclude={"name", "position"}, exclude_defaults=True),
        analysis=analysis,
        shares=analysis.shares(),
        views=_views(cube),
        maps={each.title: maps_png([each]) for each in titled_maps(analysis, _MAPPED)},
        spectra=_spectra(cube, analysis),
        attrs={name: value for name, value in cube.attrs.items() if name not in _SHOWN_ELSEWHERE},
        width_nm=BAND_WIDTH_NM,
        vegetation_rule=VEGETATION_RULE,
        threshold=THRESHOLD,
    )


def _views(cube: Cube) -> dict[str, bytes]:
    views = {}
    for title, view in (("True colour", true_colour), ("False colour: near infrared as red", false_colour)):
        with suppress(InputError):
            views[title] = image_png(view(cube.values, cube.bands_nm, white=None))
    return views


def _spectra(cube: Cube, analysis: Analysis) -> bytes | None:
    groups = {"valid pixels": analysis.valid}
    if analysis.plants is not None:
        unusual = analysis.valid & (False if analysis.unusual is None else analysis.unusual.mask)
        groups = {
            "ordinary plants": analysis.plants & ~unusual,
            "unusual": unusual,
            "not plants": analysis.valid & ~analysis.plants & ~unusual,
        }
    binned = bin_bands(cube, _PLOTTED_BIN_NM)
    spectra = {
        f"{name} ({mask.sum():,})": mean_spectrum(binned, mask) for name, mask in groups.items() if mask.any()
    }
    return spectra_png(spectra) if spectra else None


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _number(value: object, digits: int = 4) -> object:
    if not isinstance(value, float):
        return value
    return f"{value:.{digits}g}" if math.isfinite(value) else "\N{EN DASH}"


def _percent(share: float) -> str:
    return f"{share:.1%}" if math.isfinite(share) else "\N{EN DASH}"


def report_download(folder: ScanFolder, source: Source) -> tuple[str, str]:
    """Return a file name for a scan's report, and its text."""
    loaded = load_cube(folder.path, source)
    return f"{file_stem(loaded.name, loaded.labels)}-report.html", report_html(loaded)
