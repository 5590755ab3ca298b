import io
import json
import struct

import numpy as np
import pandas as pd
import pytest

from hscube.cube import Cube
from hscube.errors import InputError
from hscube.formats import write_cube
from hscube.spectra import read_reflectances, read_spectrum
from tests.files.leaves import LEAF, NM, VALUES, lines, save_envi, save_text

WHITE = np.linspace(9000, 30_000, 61)
NDVI = (LEAF[40] - LEAF[27]) / (LEAF[40] + LEAF[27])


def asd(version=b"as7", dtype="<f8", has_white=True):
    header = bytearray(484)
    header[:3] = version
    struct.pack_into("<BlffB4xH", header, 186, 1, 0, 400, 10, {"<f4": 0, "<f8": 2}[dtype], 61)
    if version == b"ASD":
        return bytes(header) + LEAF.astype(dtype).tobytes()
    between = struct.pack("<hddH", -has_white, 0, 0, 4) + b"note"
    return bytes(header) + (LEAF * WHITE).astype(dtype).tobytes() + between + WHITE.astype(dtype).tobytes()


def svc(overlap=""):
    rows = lines("{:.1f}  {:.2f}  {:.2f}  {:.4f}", NM, WHITE, LEAF * WHITE, 100 * LEAF)
    return f"/*** Spectra Vista SIG Data ***/\nintegration= 500.0, 40.0\ndata= \n{rows}{overlap}"


def sed(heading="Reflect. %", factor=100):
    rows = lines(" {:.1f}\t{:.6E}\t{:.6E}\t{:.6f}", NM, WHITE, LEAF * WHITE, factor * LEAF)
    return (
        f"Version: 2.2\nChannels: 61\nColumns [4]:\nData:\nWvl\tRad. (Ref.)\tRad. (Target)\t{heading}\n{rows}"
    )


def jcamp_dx():
    blocks = {"PROCESSED": LEAF * WHITE + 900, "DARK": 900 + 0 * WHITE, "REFERENCE": WHITE + 900}
    return (
        "##TITLE= all\n##DATA TYPE= LINK\n##BLOCKS= 3\n"
        + "".join(
            f"##TITLE= one\n##SAMPLE DESCRIPTION= {name} SPECTRUM\n##XUNITS= NANOMETERS\n##FIRSTX= 400.0\n"
            f"##NPOINTS= 61\n##XYPOINTS= (XY..XY)\n{lines('{:.2f}, {:.3f}', NM, counts)}##END=\n"
            for name, counts in blocks.items()
        )
        + "##END=\n"
    )


def across(prefix="", factor=1):
    return f"id,{','.join(f'{prefix}{nm:g}' for nm in NM)},N\n101,{','.join(map(str, factor * LEAF))},2.5\n"


FILES = {
    "a.asd": asd(),
    "floats.asd": asd(dtype="<f4"),
    "old.000": asd(b"ASD", "<f4"),
    "a.sig": svc().encode(),
    "overlap.sig": svc("990.0  9.00  9.00  99.00\n1000.0  9.00  9.00  99.00\n").encode(),
    "comma.sig": svc().replace(".", ",").encode(),
    "a.sed": sed().encode(),
    "fraction.sed": sed("Reflect. [1.0]", 1).encode(),
    "a.jdx": jcamp_dx().encode(),
    "comma.jdx": jcamp_dx().replace(".", ",").replace("XY,,XY", "XY..XY").encode(),
    "percent.csv": ("nm;R\n" + lines("{};{}", NM, 100 * LEAF)).encode(),
    "across.csv": across().encode(),
    "from_r.csv": across("X", 100).encode(),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "field").mkdir()
    for name, data in FILES.items():
        (tmp_path / "field" / name).write_bytes(data)
    return tmp_path / "field"


def test_every_instruments_file_gives_the_same_reflectance(folder):
    spectra = read_reflectances(folder)
    assert spectra.keys() == FILES.keys()
    for name, spectrum in spectra.items():
        np.testing.assert_allclose(spectrum, [NM, LEAF], atol=1e-6, err_msg=name)


def test_a_folder_of_spectra_in_every_command(hsscan, tmp_path, folder):
    save_text(folder / "notes.txt", "Windy after lunch.")
    outcome = hsscan("table", folder, cube := save_envi(tmp_path / "a.hdr"), "--index", "NDVI")
    rows = pd.read_csv(io.StringIO(outcome.out))
    assert rows.scan.tolist() == [*sorted(FILES), "a.hdr"]
    np.testing.assert_allclose(rows[["NDVI", "NDVI_plants"]], NDVI, atol=1e-5)
    assert "Left out" in outcome.err
    assert len(json.loads(hsscan("info", folder, "--json").out)["spectra"]) == len(FILES)
    for pair in ((cube, folder), (folder, cube), (folder, folder)):
        scores = [each["nsad"] for each in json.loads(hsscan("compare", *pair, "--json").out)]
        np.testing.assert_allclose(scores, [0] * len(FILES), atol=1e-5)
    with pytest.raises(InputError, match=r"notes\.txt"):
        read_reflectances(folder)


def test_overlapping_detectors_in_a_plain_table(tmp_path):
    nm, values = np.r_[NM[:50], NM[46:]], np.r_[LEAF[:50], 0 * LEAF[46:50], LEAF[50:]]
    np.testing.assert_allclose(
        read_spectrum(save_text(tmp_path / "a.csv", lines("{},{}", nm, values))), [NM, LEAF]
    )


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (asd()[:1200], "ends early"),
        (asd(has_white=False), "not reflectance"),
        (sed().encode()[:900].rpartition(b"\n")[0], "announces 61 pixels"),
        (svc().encode()[:-20], "fewer numbers"),
        (jcamp_dx().encode()[:2000], "fewer points or blocks"),
        (jcamp_dx().replace("NANOMETERS", "1/CM").encode(), "1/CM"),
        (lines("{},{}", NM, WHITE).encode(), "not reflectance"),
        (np.random.default_rng(0).bytes(3000), "is not text"),
    ],
    ids=range(8),
)
def test_what_is_damaged_or_no_reflectance_is_refused(hsscan, tmp_path, data, reason):
    (tmp_path / "a.spc").write_bytes(data)
    outcome = hsscan("table", tmp_path / "a.spc")
    assert (outcome.status, reason in outcome.err, "CSV" in outcome.err) == (2, True, False)


@pytest.mark.parametrize("heading", ["", "nm,white,target,leaf\n"])
def test_the_number_in_the_message_is_the_one_to_type(hsscan, tmp_path, heading):
    text = heading + lines("{},{},{},{}", NM, WHITE, LEAF * WHITE, LEAF)
    pair = save_envi(tmp_path / "a.hdr"), save_text(tmp_path / "a.csv", text)
    last = hsscan("compare", *pair).err.rpartition(", ")[2].split()[0]
    assert last == ("3" if heading else "4")
    assert "NSAD 0.00%" in hsscan("compare", *pair, "--column", last).out


@pytest.mark.parametrize("marker", ["-9999", "-1.23e34", "9999", "-99", "NA", ""])
def test_a_marker_is_left_out_and_not_bridged(hsscan, tmp_path, marker):
    values = [marker if nm == 740 else value for nm, value in zip(NM, LEAF, strict=True)]
    reference = save_text(tmp_path / "a.csv", lines("{},{}", NM, values))
    found = json.loads(hsscan("compare", save_envi(tmp_path / "a.hdr"), reference, "--json").out)
    assert (found["nsad"], found["bands"]) == (pytest.approx(0, abs=1e-6), 60)


def test_our_own_export_of_pixels_is_read_back(hsscan, tmp_path):
    hsscan("convert", cube := save_envi(tmp_path / "a.hdr"), pixels := tmp_path / "pixels.csv")
    assert "NSAD 0.00%" in hsscan("compare", cube, pixels, "--region", "1,2", "--column", "pixel 1,2").out


def test_one_cube_is_scored_against_another(hsscan, tmp_path):
    reference = np.tile(VALUES, (2, 2, 1))
    write_cube(tmp_path / "a.h5", Cube(reference[..., 10:] + 0.01, NM[10:]))
    reference[0, 0, 20] = np.nan
    save_envi(tmp_path / "b.hdr", reference)
    found = json.loads(hsscan("compare", tmp_path / "a.h5", tmp_path / "b.hdr", "--json").out)
    assert [found[name] for name in ("psnr_db", "rmse", "bias", "bands")] == pytest.approx(
        [40, 0.01, 0.01, 51], 1e-4
    )
    assert found["nsad"] == pytest.approx(0.01 / LEAF[10:].mean(), 1e-3)
    assert 0.9 < found["ssim"] < 1
    assert "8 x 10 and 4 x 5" in hsscan("compare", tmp_path / "a.h5", save_envi(tmp_path / "c.hdr")).err


def test_a_table_may_lie_among_its_spectra_but_never_replaces_one(hsscan, folder):
    for name, status in (("table.csv", 0), ("table.csv", 0), ("percent.csv", 2)):
        assert hsscan("table", folder, "--out", folder / name, "--overwrite").status == status
    assert len(pd.read_csv(folder / "table.csv")) == len(FILES)
