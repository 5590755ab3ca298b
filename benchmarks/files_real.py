"""Check the readers on other people's files, against `spectral` and a plain parse of the text.

    python -m benchmarks.files_real DATA

DATA holds ENVI files in envi/, Ocean's files in ocean/, and ASD, SVC and Spectral Evolution files in
field_spectra/. An .asd file is checked if its maker's text export lies beside it. The leaves and
soils of spectra/reflectance_1nm.npz are offered as panels.
"""

import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import spectral

from hscube.errors import InputError
from hscube.formats import envi, read_cube
from hscube.spectra import read_panel, read_spectra, read_spectrum


def envi_agrees(header: Path) -> bool:
    fields = spectral.envi.read_envi_header(str(header))
    if "byte order" not in fields:  # spectral's own reader refuses such a file
        shape = [int(fields[name]) for name in ("lines", "bands", "samples")]
        assert (fields["interleave"], fields["data type"]) == ("bil", "12")
        expected = np.fromfile(header.with_suffix(".raw"), "<u2").reshape(shape).transpose(0, 2, 1)
    elif envi.is_library(header):
        library = spectral.envi.open(str(header))
        pairs = zip(read_spectra(header).values(), library.spectra, strict=True)
        return all(np.allclose(ours.values, theirs[np.isfinite(theirs)]) for ours, theirs in pairs)
    else:
        expected = spectral.envi.open(str(header)).open_memmap()
    cube = read_cube(header, keep_type=True)
    if "wavelength" in fields and cube.bands_nm.tolist() != list(map(float, fields["wavelength"])):
        return False
    return np.array_equal(cube.values, expected)


def ocean_agrees(path: Path) -> bool:
    spectrum = read_spectrum(path)
    rows = re.findall(r"^(\d\S+)[ \t]+(\S+)$", path.read_text("latin-1").replace(",", "."), re.MULTILINE)
    return np.array_equal(np.transpose(spectrum), np.unique(np.array(rows, float), axis=0))


def numbers_in(path: Path) -> np.ndarray:
    text = re.sub(r"(?<=\d),(?=\d)", ".", path.read_text("latin-1"))
    rows = [re.split(r"[\s,;]+", line.strip()) for line in text.splitlines() if re.match(r" *\d", line)]
    return np.array(rows, float)


def reflectance_agrees(path: Path) -> bool:
    rows = numbers_in(path.with_name(f"{path.name}.txt") if path.suffix == ".asd" else path)
    nm, values = rows[:, 0], rows[:, -1] / (100 if path.suffix == ".sig" else 1)
    if path.suffix == ".jdx":
        nm, (target, dark, white) = nm[: len(nm) // 3], values.reshape(3, -1)
        with np.errstate(all="ignore"):
            values = (target - dark) / (white - dark)
    known = np.isfinite(values)
    return np.allclose(read_spectrum(path), [nm[known], values[known]])


def panels_accepted(data: Path) -> str:
    library, accepted = np.load(data / "spectra/reflectance_1nm.npz"), 0
    with tempfile.TemporaryDirectory() as folder:
        for values in library["reflectance"]:
            np.savetxt(path := Path(folder, "panel.csv"), np.transpose([library["wavelengths_nm"], values]))
            with suppress(InputError):
                accepted += bool(read_panel(path))
    return f"{accepted} of {len(library['reflectance'])} leaves and soils pass as a panel"


def main(data: Path) -> int:
    checks = [(path, envi_agrees) for path in sorted(data.glob("envi/*.hdr"))]
    checks += [(path, ocean_agrees) for path in sorted(data.glob("ocean/*.txt"))]
    exported = [path.with_suffix("") for path in data.glob("field_spectra/*.asd.txt")]
    others = [*data.glob("ocean/*.jdx"), *data.glob("field_spectra/*.s[ie][gd]"), *exported]
    checks += [(path, reflectance_agrees) for path in sorted(others)]
    outcomes = {}
    for path, agrees in checks:
        try:
            outcomes[path.name] = "the same values" if agrees(path) else "DIFFERENT"
        except InputError as error:
            outcomes[path.name] = f"refused: {str(error).partition('. ')[2]}"
    print("\n".join(f"{name}: {outcome}" for name, outcome in outcomes.items()))
    print(panels_accepted(data))
    return int(not outcomes or "DIFFERENT" in outcomes.values())


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
