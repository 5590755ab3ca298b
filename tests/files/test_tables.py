import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cassi.camera import sensor_response
from hscube.errors import InputError
from hscube.spectra import read_panel, read_spectra
from hscube.tables import read_table
from tests.files.leaves import LEAF, NM, lines, save_text


@pytest.mark.parametrize(
    "text",
    [
        "plot,name,yield\n007,Big Red 2,5.5\n#8,NA,\n",
        "Trial 2026;;\n;;\nPLOT;Name;Yield\n-;-;t/ha\n007;Big Red 2;5,5\n# sown late\n#8;NA;\n;;\n",
        'plot\tname\tyield\r\n"007"\t"Big Red 2"\t5.5\r\nplot\tname\tyield\r\n#8\tNA\r\n',
        '"plot","name","yield"\n"1","007","Big Red 2",5.5\n"2","#8","NA",NA\n',
    ],
)
def test_text_stays_text_and_numbers_are_numbers(tmp_path, text):
    table = read_table(save_text(tmp_path / "map.csv", text))
    assert (table.text("plot"), table.text("name")) == (["007", "#8"], ["Big Red 2", "NA"])
    np.testing.assert_array_equal(table.numbers("yield"), [5.5, np.nan])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    names=st.lists(st.text('ab1 ,;"\n-', max_size=8).map(str.strip), min_size=2, max_size=6),
    separator=st.sampled_from(",;\t"),
)
def test_any_text_that_a_spreadsheet_saves_comes_back(tmp_path_factory, names, separator):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    with path.open("w", newline="") as file:
        rows = [(f"P{number}", name, "x") for number, name in enumerate(names)]
        csv.writer(file, delimiter=separator).writerows([("plot", "name", "block"), *rows])
    assert read_table(path).text("name") == names


def test_a_row_with_a_cell_too_many_is_refused(tmp_path):
    with pytest.raises(InputError, match="Line 3 has 3 cells under 2 headings"):
        read_table(save_text(tmp_path / "a.csv", "plot,name\n1,a\n2,b,c\n3,d\n"))


def test_a_column_with_gaps_is_still_a_column(tmp_path):
    text = "nm,red,green,blue\n400,,1,2\n450,,1,2\n500,,1,\n550,0.5,1,\n600,0.7,1,\n"
    spectra = read_spectra(save_text(tmp_path / "a.csv", text))
    covered = {name: spectrum.wavelengths_nm[[0, -1]].tolist() for name, spectrum in spectra.items()}
    assert covered == {"red": [550, 600], "green": [400, 600], "blue": [400, 450]}


def test_tabs_and_spaces_may_mix(tmp_path):
    (spectrum,) = read_spectra(
        save_text(tmp_path / "a.txt", "400\t0.1\n500 0.2\n600 0.3\n700\t0.4\n")
    ).values()
    assert spectrum.values.tolist() == [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("400;0.1\n500,0.2\n600,0.3\n700,0.4\n", "Line 1 separates"),
        ("nm,R\n400,0.1\n500,0.2\n600,0.3\n\n700\t0.4\n", "Line 6 separates"),
        ("400;0,1\n500;0,2\n600;0,3\n700 0,4\n", "Line 4 separates"),
        ("400,0.1\n500,0.2\n600,0.3\n7OO,0.4\n", "Line 4 has `7OO`"),
        ("400 1 2\n500 1 2\n600 2\n700 1 2\n", "Line 3 has fewer numbers"),
        ("id,800,850,900,950,l000\na,0.1,0.2,0.3,0.4,0.5\n", "`l000` over column 6"),
        (",400,500,600\n401,0.1,0.2,0.3\n402,0.1,0.2,0.3\n", "Both its first row and its first column"),
    ],
)
def test_no_row_or_band_is_dropped_unseen(tmp_path, text, reason):
    with pytest.raises(InputError, match=reason):
        read_spectra(save_text(tmp_path / "a.csv", text))


def test_numbered_plots_above_the_columns_are_no_wavelengths(tmp_path):
    text = "wavelength,201,202,203\n400,0.1,0.2,0.3\n500,0.1,0.2,0.3\n"
    assert read_spectra(save_text(tmp_path / "a.csv", text))["202"].values.tolist() == [0.2, 0.2]


SLOPE = (NM - 400) / 600


@pytest.mark.parametrize(
    "values",
    [
        0.09 + 0.025 * SLOPE,
        0.22 - 0.04 * SLOPE,
        0.46 + 0.08 * np.sqrt(SLOPE),
        0.97 - 0.27 * np.exp(-SLOPE * 8),
        0.02 + np.random.default_rng(0).normal(0, 0.0005, 61),
    ],
    ids=["10%", "20%", "50%", "yellowed white", "noisy black"],
)
@pytest.mark.parametrize("factor", [1, 100])
def test_grey_and_ageing_panels_are_accepted(tmp_path, values, factor):
    panel = read_panel(save_text(tmp_path / "a.csv", lines("{},{}", NM, factor * values)))
    np.testing.assert_allclose(panel.values, values)


@pytest.mark.parametrize(
    ("nm", "values", "reason"),
    [
        (NM, LEAF, "nearly flat"),
        (NM[:28], LEAF[:28], "nearly flat"),
        (NM, 0.15 + 0.13 * SLOPE, "nearly flat"),
        (NM, 0.8 - 0.2 * np.exp(-(((NM - 670) / 25) ** 2)), "dip of .* near 66"),
    ],
    ids=["leaf", "visible leaf", "grey soil", "stained"],
)
def test_a_spectrum_that_no_panel_has_is_refused(tmp_path, nm, values, reason):
    with pytest.raises(InputError, match=f"no panel's reflectance.*{reason}.*not the spectrum of a leaf"):
        read_panel(save_text(tmp_path / "a.csv", lines("{},{}", nm, values)))


@pytest.mark.parametrize("heading", ["nm,R,U (k=2)\n", "nm,R,u95\n", ""])
def test_a_panels_uncertainty_and_its_noise_out_of_range_do_not_matter(tmp_path, heading):
    text = heading + "250,-0.2,0.02\n400,0.98,0.005\n1000,0.99,0.005\n2400,7,0.1\n2450,9,0.1\n2500,1.12,0.1\n"
    np.testing.assert_allclose(read_panel(save_text(tmp_path / "a.csv", text)), [[400, 1000], [0.98, 0.99]])


@pytest.mark.parametrize("red", [",,,0.5,0.7", ",,,,0.7", ",,,,"])
def test_no_colour_of_a_sensor_vanishes(tmp_path, red):
    path = save_text(tmp_path / "a.csv", "nm,red,green\n" + lines("{},{},1", NM[:5], red.split(",")))
    with pytest.raises(InputError, match="empty cell under `red`"):
        sensor_response(str(path), NM)
