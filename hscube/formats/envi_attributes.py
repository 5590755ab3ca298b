"""A cube's attributes as the fields of an ENVI header, and back.

Each of our own is a field such as `hsscan site = 'north'`, with text quoted as in Python.
"""

import ast
import json
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from hscube.bands import nanometres
from hscube.errors import InputError
from hscube.formats.envi_header import Header
from hscube.formats.stored_numbers import plain_attrs
from hscube.header_fields import PREFIX, STANDARD_FIELDS, entries

_OURS = "hsscan "
_ALL_IN_ONE_FIELD = "hsscan attributes"  # percent-encoded JSON, in the files of version 0.2
# These say how the numbers are stored, so each file has its own.
_LAYOUT_FIELDS = {"samples", "lines", "bands", "header offset", "file type", "data type", "interleave"}
_LAYOUT_FIELDS |= {"byte order", "file compression", "major frame offsets", "minor frame offsets", "bbl"}
_LAYOUT_FIELDS |= {"wavelength", "wavelengths", "wavelength units", "wavelength unit", "data file"}
_LAYOUT_FIELDS |= {"reflectance scale factor", "data ignore value", "data gain values", "data offset values"}
_LAYOUT_FIELDS |= {"data reflectance gain values", "data reflectance offset values"}
_LONGEST_LINE = 2000  # GDAL drops a header line of more than 10,000 bytes without a word
_WRAPPED_WIDTH = 100


def attrs_of(header: Header) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    for written_name, text in header.written.items():
        name = written_name.lower()
        if name == _ALL_IN_ONE_FIELD and header[name].startswith("%7B"):
            attrs |= json.loads(unquote(header[name].replace("\n", "")))
        elif name.startswith(_OURS):
            attrs[unquote(written_name[len(_OURS) :])] = _value_of(written_name, text)
        elif name in STANDARD_FIELDS:
            attrs[name] = header[name]
        elif name not in _LAYOUT_FIELDS:
            attrs[PREFIX + name] = text
    if "fwhm" in attrs:
        attrs["fwhm"] = _widths_in_nm(header)
    return plain_attrs(attrs)


def fields_of(attrs: Mapping[str, Any]) -> dict[str, str]:
    """Return the fields that hold these attributes. No text can become a field of its own."""
    theirs, ours = {}, {}
    for name, value in plain_attrs(attrs).items():
        vendors = name.removeprefix(PREFIX)
        if name in STANDARD_FIELDS:
            theirs[name] = _braced(str(value).strip("[]") if isinstance(value, list) else str(value))
        elif vendors != name and vendors not in _LAYOUT_FIELDS and re.fullmatch(r"[^=\n\r;]+", vendors):
            text = str(value)
            is_plain = text.isprintable() and not text.startswith("{") and len(text) < _LONGEST_LINE
            theirs[vendors] = text if is_plain else _braced(text)
        else:
            ours[_OURS + quote(name, safe="")] = _text_of(value)
    return theirs | ours


def wrapped(text: str) -> str:
    """Return a list with commas, in braces and on short lines."""
    lines = textwrap.wrap(text, _WRAPPED_WIDTH, break_long_words=False, break_on_hyphens=False)
    return "{\n " + "\n ".join(lines) + "}"


def _braced(text: str) -> str:
    inner = text.removeprefix("{").removesuffix("}").replace("{", "(").replace("}", ")")
    if max(map(len, inner.split("\n"))) <= _LONGEST_LINE:
        return f"{{{inner}}}"
    return "{" + re.sub(rf"(.{{{_WRAPPED_WIDTH}}}.*?[,.;]) ", "\\1\n ", inner) + "}"


def _text_of(value: object) -> str:
    if not isinstance(value, str):
        text = json.dumps(value)
        return text if len(text) <= _LONGEST_LINE else wrapped(text)
    # GDAL reads on past the end of a line that has an opening brace and no closing one.
    if len(text := repr(value)) <= _LONGEST_LINE and ("{" not in text or "}" in text):
        return text
    parts = [repr(value[start : start + _WRAPPED_WIDTH]) for start in range(0, len(value), _WRAPPED_WIDTH)]
    return "{\n " + "\n ".join(parts).replace("{", r"\x7b").replace("}", r"\x7d") + "}"


def _value_of(name: str, text: str) -> object:
    inner = text[1:-1].strip() if text.startswith("{") else text
    try:
        return ast.literal_eval(f"({inner})") if inner.startswith(("'", '"')) else json.loads(inner)
    except (ValueError, SyntaxError) as error:
        raise InputError(f"The header's `{name}` must be a number, or a text in quotes.") from error


def _widths_in_nm(header: Header) -> str:
    """The widths have the unit of the wavelengths, and those are always written in nm."""
    with suppress(ValueError):  # widths beside wavelengths that cannot be read stay as they are
        centres, nm = header.numbers("wavelength"), header.listed_nm("wavelength")
        if centres is not None and nm is not None and (factor := nanometres(nm)[0] / centres[0]) != 1:
            return ", ".join(f"{float(width) * factor:.9g}" for width in entries(header["fwhm"]))
    return ", ".join(entries(header["fwhm"]))
