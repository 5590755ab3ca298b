"""The fields of an ENVI header that a cube carries as attributes, and what cutting the cube does to them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

# These are attributes of the same name, without their braces.
STANDARD_FIELDS: tuple[str, ...] = ("description", "band names", "default bands", "fwhm")
STANDARD_FIELDS += ("map info", "projection info", "coordinate system string")
# Any other field is kept as it was written, under this prefix: a vendor's `method` is not ours.
PREFIX = "envi "
_OF_STORED_NUMBERS = tuple(PREFIX + name for name in ("z plot range", "default stretch", "data units"))
_OF_WHOLE_IMAGE = tuple(PREFIX + name for name in ("geo points", "rpc info"))
_SHORTEST_BAND_LIST = 5  # a vendor's shorter list is a box or a pair of settings, even in a cube as short

Attrs = Mapping[str, Any]


def entries(listed: object) -> list[str]:
    return [entry.strip() for entry in str(listed).strip("{}[]").split(",") if entry.strip()]


def for_bands(attrs: Attrs, bands: int, kept: Sequence[int]) -> dict[str, Any]:
    """Return the attributes of a cube of `bands` bands, once only those `kept` are left, in that order."""
    result = _with_default_bands(attrs, {old: new for new, old in enumerate(kept)})
    for name, listed in _band_lists(attrs, bands).items():
        text = ", ".join(listed[band] for band in kept)
        result[name] = f"{{{text}}}" if name.startswith(PREFIX) else text
    return result


def for_bins(attrs: Attrs, bin_of_band: Sequence[int]) -> dict[str, Any]:
    """Return the attributes once the bands are averaged. No band's own width or name holds for a mean."""
    lists = _band_lists(attrs, len(bin_of_band))
    return _without(_with_default_bands(attrs, dict(enumerate(bin_of_band))), list(lists))


def for_region(attrs: Attrs, top: int, left: int) -> dict[str, Any]:
    """Return the attributes of a part of the image, which keeps its place on the map."""
    result = _without(attrs, ["map info", *_OF_WHOLE_IMAGE])
    with suppress(KeyError, ValueError):
        projection, col, row, *rest = entries(attrs["map info"])
        if not any("rotation" in entry for entry in rest):  # readers disagree about its pivot
            tie = f"{float(col) - left:.12g}", f"{float(row) - top:.12g}"
            result["map info"] = ", ".join([projection, *tie, *rest])
    for name, shift in ((PREFIX + "x start", left), (PREFIX + "y start", top)):
        with suppress(KeyError, ValueError):
            result[name] = f"{float(attrs[name]) + shift:.12g}"
    return result


def for_new_values(attrs: Attrs) -> dict[str, Any]:
    """Return the attributes that still hold once the stored numbers have been scaled."""
    return _without(attrs, _OF_STORED_NUMBERS)


def _without(attrs: Attrs, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in attrs.items() if name not in names}


def _band_lists(attrs: Attrs, bands: int) -> dict[str, list[str]]:
    vendors = [name for name in attrs if name.startswith(PREFIX) and bands >= _SHORTEST_BAND_LIST]
    lists = {name: entries(attrs[name]) for name in ("fwhm", "band names", *vendors) if name in attrs}
    return {name: listed for name, listed in lists.items() if len(listed) == bands}


def _with_default_bands(attrs: Attrs, new_index: Mapping[int, int]) -> dict[str, Any]:
    """Renumber the bands of the default picture, which count from 1, or drop them if one is gone."""
    result = _without(attrs, ["default bands"])
    with suppress(KeyError, ValueError):
        shown = [new_index[round(float(entry)) - 1] + 1 for entry in entries(attrs["default bands"])]
        result["default bands"] = ", ".join(map(str, shown))
    return result
