import numpy as np
import pytest
import rasterio
import spectral

from hscube.cube import Cube, Flag
from hscube.errors import InputError
from hscube.formats import read_cube, write_cube
from hscube.spectra import read_spectra

pytestmark = pytest.mark.filterwarnings(
    "ignore::rasterio.errors.NotGeoreferencedWarning", "ignore:Image data contains NaN"
)
TYPES = ["uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
HEADER = "ENVI\nsamples = 3\nlines = 2\nbands = 4\ndata type = 2\ninterleave = bip\n"
NUMBERS = np.arange(24, dtype="<i2").reshape(2, 3, 4)


def save(folder, header=HEADER, data=None, names=("a.hdr", "a.img")):
    (folder / names[0]).write_text(header, "utf-8", newline="")
    (folder / names[1]).write_bytes(NUMBERS.tobytes() if data is None else data)
    return folder / names[0]


@pytest.mark.parametrize("byte_order", ["little", "big"])
@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_2500_bands_open_in_spectral_and_gdal(tmp_path, cube, interleave, byte_order):
    nm = np.linspace(400, 1000, 2500) + 1e-7
    values = np.random.default_rng(0).random((3, 4, 2500), np.float32)
    values[1, 1] = np.nan
    wide = Cube(values, nm, attrs=cube.attrs | {"notes": "long " * 5000})
    write_cube(tmp_path / "a.hdr", wide, interleave=interleave, byte_order=byte_order)

    image = spectral.open_image(str(tmp_path / "a.hdr"))
    np.testing.assert_array_equal(np.asarray(image.load()), values)
    np.testing.assert_array_equal(image.bands.centers, nm)
    with rasterio.open(tmp_path / "a.img") as gdal:
        np.testing.assert_array_equal(gdal.read().transpose(1, 2, 0), values)
        np.testing.assert_array_equal([float(gdal.tags(band)["wavelength"]) for band in gdal.indexes], nm)


@pytest.mark.parametrize("byte_order", [0, 1])
@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("data_type", TYPES)
def test_reads_every_layout_that_spectral_writes(tmp_path, data_type, interleave, byte_order):
    numbers = NUMBERS.astype(data_type)
    spectral.envi.save_image(str(tmp_path / "a.hdr"), numbers, interleave=interleave, byteorder=byte_order)
    np.testing.assert_array_equal(read_cube(tmp_path / "a.hdr", keep_type=True).values, numbers, strict=True)


@pytest.mark.parametrize("data_type", TYPES)
def test_every_type_keeps_values_and_gaps(tmp_path, cube, data_type):
    write_cube(tmp_path / "a.hdr", cube, data_type=data_type)
    tolerance = 0.0026 if data_type == "uint8" else 0.000051
    np.testing.assert_allclose(read_cube(tmp_path / "a.hdr").values, cube.values, atol=tolerance)


@pytest.mark.parametrize("data_type", ["uint16", "int32", "float64"])
def test_counts_keep_their_meaning_in_a_type_that_holds_them(tmp_path, data_type):
    write_cube(tmp_path / "a.hdr", Cube(NUMBERS.astype("uint16"), None), data_type=data_type)
    np.testing.assert_allclose(read_cube(tmp_path / "a.hdr").values, NUMBERS / 65535, rtol=1e-6)


def test_values_that_do_not_fit_the_type_are_refused(tmp_path):
    with pytest.raises(InputError, match="uint16 holds 0 to"):
        write_cube(tmp_path / "a.hdr", Cube(np.full((1, 1, 2), -0.1), None), data_type="uint16")
    assert not list(tmp_path.iterdir())


def test_reads_an_untidy_header(tmp_path):
    header = (
        "\ufeffENVI\r\n; bands = 99\r\ndescription = {two\r\n lines = 7}\r\nSAMPLES=3\r\nLines   = 2\r\n"
        "bands = 4\r\nData Type = 2\r\ninterleave = BIP\r\nheader offset = 5\r\ndata ignore value = 7\r\n"
        "reflectance scale factor = 10\r\nWavelength Units = Micrometers\r\nbbl = {1, 1, 1, 0}\r\n"
        "wavelength = {\r\n0.7, 0.6,\r\n0.5, 0.4\r\n}\r\n"
    )
    cube = read_cube(save(tmp_path, header, b"start" + NUMBERS.tobytes()))
    np.testing.assert_allclose(
        cube.values, np.where(NUMBERS == 7, np.nan, NUMBERS / 10)[..., ::-1], rtol=1e-6
    )
    np.testing.assert_allclose(cube.wavelengths_nm, [400, 500, 600, 700])
    assert cube.flags[0, 0].tolist() == [Flag.NO_WHITE, 0, 0, 0]


@pytest.mark.parametrize(
    "names", [("a.hdr", "a"), ("a.img.hdr", "a.img"), ("A.HDR", "a.RAW"), ("a.hdr", "a.bip")]
)
def test_finds_the_data_beside_the_header(tmp_path, names):
    np.testing.assert_array_equal(read_cube(save(tmp_path, names=names)).values, NUMBERS)


def test_a_truncated_file_gives_both_sizes(tmp_path, hsscan):
    outcome = hsscan("info", save(tmp_path, data=bytes(40)))
    assert outcome.status == 2
    assert "48 bytes, but a.img has 40" in outcome.err


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        (HEADER.replace("ENVI", "hello"), "not an ENVI header"),
        (HEADER.replace("lines = 2", "lines = -2"), "`lines` must be a whole number"),
        (HEADER.replace("lines = 2", "lines = 99999999999"), "but a.img has 48"),
        (HEADER.replace("type = 2", "type = 1"), "Check the header's shape and data type"),
        (HEADER.replace("type = 2", "type = 7"), "`data type` is 7"),
        (HEADER.replace("interleave = bip\n", ""), "`interleave` is missing"),
        (HEADER + "wavelength = {400, 500", "no closing brace"),
        (HEADER + "wavelength = {400, 500}", "4 bands but 2 wavelengths"),
        (HEADER + "wavelength = {1, 2, 3, 4}\nwavelength units = GHz", "in GHz"),
        (HEADER + "reflectance scale factor = 0", "above 0"),
    ],
)
def test_a_wrong_header_is_refused_with_the_reason(tmp_path, header, reason):
    with pytest.raises(InputError, match=reason):
        read_cube(save(tmp_path, header))


def test_a_spectral_library_is_spectra_and_no_cube(tmp_path):
    header = (
        "ENVI\nsamples = 3\nlines = 2\nbands = 1\ndata type = 5\nfile type = ENVI Spectral Library\n"
        "spectra names = {dry, wet}\nwavelength = {400, 500, 600}\n"
    )
    path = save(tmp_path, header, np.arange(6.0).tobytes(), ("a.sli.hdr", "a.sli"))
    assert read_spectra(path)["wet"].values.tolist() == [3, 4, 5]
    with pytest.raises(InputError, match="spectral library of 2 spectra"):
        read_cube(path)
