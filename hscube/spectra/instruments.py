"""Spectrometers' text files: what their headers promise, and what their columns mean."""

import re
from dataclasses import replace

from hscube.errors import InputError
from hscube.spectra import text_tables
from hscube.spectra.curve import Curve, Spectrum, without_overlaps
from hscube.tables import Table
from hscube.tables.number_block import number_block
from hscube.tables.rows import split_rows

_HEADER_CHARACTERS = 10_000
_SVC = re.compile(r"Spectra Vista SIG Data|^/\*\*\*.*\bSIG\b", re.MULTILINE)
_SPECTRAL_EVOLUTION = re.compile(r"^Columns \[\d+\]:", re.MULTILINE)
_ANNOUNCED_ROWS = re.compile(r"^(?:Number of Pixels in [\w ]+|Channels):\s*(\d+)", re.MULTILINE)
_OCEAN_OTHER_AXIS = re.compile(r"^XAxis mode:\s*(?!Wavelength)(\w+)", re.MULTILINE)
_SVC_HEADINGS = ["wavelength", "reference", "target", "reflectance %"]


def read_curves(text: str) -> list[Curve]:
    """Return the spectra in the text of an SVC, Spectral Evolution or Ocean file, or of any table."""
    header = text[:_HEADER_CHARACTERS].replace("\r", "\n")
    if axis := _OCEAN_OTHER_AXIS.search(header):
        raise InputError(f"Its axis is in {axis[1]}. Save it with the axis in wavelengths.")
    if _SVC.search(header):
        return _svc_curves(number_block(*split_rows(text)))
    if not (announced := _ANNOUNCED_ROWS.search(header)):
        return text_tables.read_curves(text)
    table = number_block(*split_rows(text))
    # More rows than pixels is no fault: OceanView splices two spectrometers under one header.
    if int(announced[1]) > len(table.rows):
        raise InputError(f"Its header announces {announced[1]} pixels, but it ends after {len(table.rows)}.")
    curves = text_tables.curves_down(table)
    return list(map(_as_headed, curves)) if _SPECTRAL_EVOLUTION.search(header) else curves


def _svc_curves(table: Table) -> list[Curve]:
    """The columns have no headings, and keep their numbers in the file."""
    if len(table.headings) != len(_SVC_HEADINGS):
        raise InputError(f"An SVC file has 4 columns, and this one has {len(table.headings)}.")
    kept = without_overlaps(table.numbers(0))
    rows = [row for row, is_kept in zip(table.rows, kept, strict=True) if is_kept]
    curves = text_tables.curves_down(Table(_SVC_HEADINGS, rows))
    return [replace(_as_headed(curve), number=curve.number + 1) for curve in curves]


def _as_headed(curve: Curve) -> Curve:
    """An instrument's heading can be believed: `Reflect. %` is percent, and `Reflect. [1.0]` a fraction."""
    if not re.search(r"reflect|tgt\.?/ref", curve.name, re.IGNORECASE):
        return replace(curve, quantity="light")
    nm, values = curve.with_gaps
    spectrum = Spectrum(nm, values / 100 if "%" in curve.name else values)
    return Curve("reflectance", curve.number, spectrum, "reflectance")
