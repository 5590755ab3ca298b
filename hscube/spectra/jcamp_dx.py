"""JCAMP-DX, as Ocean's programs and others write it."""

import io
import re
from contextlib import redirect_stdout
from typing import Any

import jcamp

from hscube.bands import MAX_BANDS, nanometres
from hscube.cube import Array
from hscube.errors import InputError
from hscube.spectra.curve import Curve, Quantity, ratio, tidy_spectrum

_COMMA_IN_A_HEADER = re.compile(r"^##(?:FIRST|LAST)[XY]= *-?\d+,\d", re.MULTILINE)
_POINT_COUNT = re.compile(r"^## *N[ _-]?POINTS *= *(\d+)", re.MULTILINE | re.IGNORECASE)
_UNITS = re.compile(r"nano|micro|\b[nu]m\b", re.IGNORECASE)

Block = dict[str, Any]


def read_curves(text: str) -> list[Curve]:
    """Return each block. Ocean stores a sample's, a dark's and a white's counts, which give reflectance."""
    blocks = _blocks(text)
    names = [str(block.get("sample description") or block.get("title", "")).lower() for block in blocks]
    axes = [_wavelengths(block) for block in blocks]
    if names != ["processed spectrum", "dark spectrum", "reference spectrum"]:
        return [
            Curve(name or "spectrum", number, tidy_spectrum(nm, block["y"]), _quantity(block))
            for number, (name, nm, block) in enumerate(zip(names, axes, blocks, strict=True), 1)
        ]
    # The first block is counts too, whatever its name and units say.
    target, dark, white = (block["y"] for block in blocks)
    if not len(target) == len(dark) == len(white):
        raise InputError("Its sample, dark and reference differ in length.")
    counts = {"target": target, "dark": dark, "reference": white}
    return [
        Curve("reflectance", 1, tidy_spectrum(axes[0], ratio(target - dark, white - dark)), "reflectance"),
        *(
            Curve(name, number, tidy_spectrum(axes[0], values), "light", is_auxiliary=True)
            for number, (name, values) in enumerate(counts.items(), 2)
        ),
    ]


def _blocks(text: str) -> list[Block]:
    if any(float(count) > MAX_BANDS for count in _POINT_COUNT.findall(text)):
        raise InputError(f"It announces more points than the limit of {MAX_BANDS:,}.")
    if _COMMA_IN_A_HEADER.search(text):  # Ocean follows the computer's locale, against the standard
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    complaints = io.StringIO()  # the library prints a failed check, and goes on
    try:
        with redirect_stdout(complaints):
            whole = jcamp.read(text.strip().splitlines())
    except Exception as error:  # it has no error class of its own
        raise InputError(f"It is damaged JCAMP-DX ({error}).") from error
    if complaints.getvalue():
        raise InputError(f"It is damaged JCAMP-DX: {complaints.getvalue().splitlines()[0]}")
    blocks: list[Block] = whole.get("children", [whole])
    is_whole = all(len(block["y"]) == block.get("npoints", len(block["y"])) for block in blocks)
    if not is_whole or len(blocks) < int(whole.get("blocks", 1)):
        raise InputError("It is JCAMP-DX with fewer points or blocks than it announces. Copy it again.")
    if not (blocks := [block for block in blocks if len(block["y"])]):
        raise InputError("It is JCAMP-DX with no XYDATA or XYPOINTS.")
    return blocks


def _wavelengths(block: Block) -> Array:
    if not _UNITS.search(units := str(block.get("xunits", "no unit"))):
        raise InputError(f"Its axis is in {units}. Save it with the axis in nm.")
    return nanometres(block["x"])


def _quantity(block: Block) -> Quantity:
    is_other = re.search("absorb|counts|intens|radiance|kubelka", str(block.get("yunits")), re.IGNORECASE)
    return "light" if is_other else "unstated"
