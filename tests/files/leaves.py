"""A leaf's spectrum and a cube of it, written by hand as other programs write them."""

import numpy as np

NM = np.arange(400.0, 1001, 10)
LEAF = 0.04 + 0.06 * np.exp(-(((NM - 550) / 30) ** 2)) + 0.46 / (1 + np.exp(-(NM - 715) / 12))
VALUES = (np.linspace(0.9, 1.1, 20).reshape(4, 5, 1) * LEAF).astype(np.float32)
_TYPES = {"int16": 2, "float32": 4, "uint16": 12}


def listed(numbers):
    return "{" + ", ".join(map(str, numbers)) + "}"


WAVELENGTHS = f"wavelength = {listed(NM)}\n"


def save_envi(header, numbers=VALUES, fields=WAVELENGTHS, suffix=".img"):
    rows, cols, bands = numbers.shape
    header.parent.mkdir(parents=True, exist_ok=True)
    header.write_text(
        f"ENVI\nsamples = {cols}\nlines = {rows}\nbands = {bands}\n"
        f"data type = {_TYPES[numbers.dtype.name]}\ninterleave = bil\n{fields}",
        "utf-8",
    )
    header.with_suffix(suffix).write_bytes(numbers.transpose(0, 2, 1).tobytes())
    return header


def save_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def lines(pattern, *columns):
    return "".join(pattern.format(*row) + "\n" for row in zip(*columns, strict=True))
