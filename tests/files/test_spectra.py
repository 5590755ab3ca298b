import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hscube.cube import Cube
from hscube.errors import InputError
from hscube.formats import write_cube
from hscube.spectra import read_panel, read_spectrum

OCEAN = (
    "SpectraSuite Data File\r\n+++++\r\nIntegration Time (usec): 70000 (FLMS1)\r\n"
    "Number of Pixels in Processed Spectrum: 3\r\n>>>>>Begin Processed Spectral Data<<<<<\r\n"
    "400,00\t97,5\r\n700,50\t98\r\n1000,00\t9,9E1\r\n>>>>>End Processed Spectral Data<<<<<\r\n"
)
MARKER = re.compile(r"-?(9\.9|3\.276|6\.5535)")  # such as -9999, which means no data
SAME_PANEL = [
    "400,0.975\n700.5,0.98\n1000,0.99",
    "\ufeffwavelength,reflectance\r\n400,0.975\r\n700.5,0.98\r\n1000,0.99\r\n",
    "Panel 12, 2024;\n;\nWellenlänge;Reflexion\n400;0,975\n;\n700,5;0,98\n1000;0,99\n;\n",
    'nm,R\n400,"0,975"\n"700,5","0,98"\n1000,"0,99"\n',
    "Serial,1234\n400,0.975\n700.5,0.98\n1000,0.99\nMean,0.982\n",
    "# by hand\n 1000   99 \n 700.5  98\n 400    97.5\n",
    "um\tR\n0.4\t97.5%\n0.7005\t98%\n1.0\t99%\n",
    '"","wl","r"\n"1",400,0.975\n"2",700.5,0.98\n"3",1000,0.99\n',
    "Uncertainty,Reflectance,Wavelength\n0.005,0.975,400\n0.005,0.98,700.5\n0.006,0.99,1000\n",
    "400,0.975\n500,NA\n700.5,0.98\n1000,0.99\n1000,0.99\n",
    OCEAN,
]


def save(folder, text, encoding="utf-8"):
    (folder / "a.csv").write_text(text, encoding, newline="")
    return folder / "a.csv"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [*((text, "utf-8") for text in SAME_PANEL), (SAME_PANEL[2], "cp1252"), (SAME_PANEL[6], "utf-16")],
)
def test_a_panel_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    panel = read_panel(save(tmp_path, text, encoding))
    np.testing.assert_allclose(panel, [[400, 700.5, 1000], [0.975, 0.98, 0.99]])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no table of numbers"),
        ("400,0.97\n500,O.98\n600,0.98\n700,0.98\n", "Line 2 has `O.98`"),
        ("nm,R\nca. 400,0.97\n500,0.98\n600,0.98\n", "Line 2 has `ca. 400`"),
        ("400,0.97\n500,0,98\n600,0.98\n700,0.98\n", "Line 2 has more numbers"),
        ("400,0,97\n500,0,98\n600,0,98\n", "separate the columns with semicolons"),
        ("900;0,97\n950;0,98\n1.000;0,98\n", "decimal or thousands"),
        ("400,0.97\n500,98\n600,0.98\n", "98 at 500 nm"),
        ("400,0.97\n400,0.98\n600,0.98\n", "two different values at 400 nm"),
        ("400,20000\n500,30000\n", "no panel's reflectance"),
        ("wavenumber,R\n4000,0.9\n5000,0.9\n", "wavenumbers"),
        (OCEAN.replace(": 3", ": 2048"), "announces 2048 pixels, but it ends after 3"),
        ("##TITLE=x\n400, 1\n500, 1\n", "JCAMP-DX"),
        pytest.param("400,1\n" * 100_001, "the limit is 100,000", id="long"),
        pytest.param("400,1\n" * 5_000_001, "the limit for a text file", id="large"),
    ],
)
def test_a_doubtful_panel_is_refused_with_the_cause(tmp_path, text, reason):
    with pytest.raises(InputError, match=reason):
        read_panel(save(tmp_path, text))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    values=st.lists(
        st.floats(-1e5, 1e5).filter(lambda value: not MARKER.match(f"{value:.6E}")), min_size=3, max_size=12
    ),
    marks=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), (" ", ".")]),
    style=st.sampled_from(["{:.4f}", "{:.6E}"]),
    title=st.sampled_from(["", "Plot 7\n\n", 'Leaf, "young; 2\n']),
)
def test_any_spectrum_survives_any_notation(tmp_path_factory, values, marks, style, title):
    nm = 400.25 + 100 * np.arange(len(values))
    lines = [f"{each}|{style.format(value)}" for each, value in zip(nm, values, strict=True)]
    text = title + "\n".join(lines).replace(".", marks[1]).replace("|", marks[0])
    spectrum = read_spectrum(save(tmp_path_factory.mktemp("text"), text))
    np.testing.assert_allclose(spectrum, [nm, values], rtol=1e-6, atol=1e-4)


@pytest.fixture
def scan(tmp_path):
    values = np.full((2, 2, 61), 0.2)
    values[0, 1] = 0.55
    write_cube(tmp_path / "scan.h5", Cube(values, np.arange(400.0, 1001, 10)))
    return tmp_path / "scan.h5"


@pytest.mark.parametrize("level", ["0.5", "50"])
def test_compares_a_pixel_with_a_point_spectrometer(hsscan, tmp_path, scan, level):
    reference = save(tmp_path, f"nm,leaf,soil\n300,{level},9\n700,{level},9\n")
    outcome = hsscan("compare", scan, reference, "--region", "0,1", "--column", "leaf", "--json")
    found = json.loads(outcome.out)
    assert (found["nsad"], found["bias"]) == pytest.approx((0.1, 0.05))
    assert found["wavelengths_nm"] == [400, 700]


@pytest.mark.parametrize(
    ("text", "reason"),
    [("400,20000\n700,30000\n", "not counts"), ("1100,0.5\n1200,0.5\n", "nothing to compare")],
)
def test_refuses_to_compare_unlike_spectra(hsscan, tmp_path, scan, text, reason):
    outcome = hsscan("compare", scan, save(tmp_path, text))
    assert outcome.status == 2
    assert reason in outcome.err
