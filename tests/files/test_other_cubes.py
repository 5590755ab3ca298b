import h5py
import numpy as np
import pytest
import rasterio
import tifffile
import xarray
from scipy import io

from hscube.errors import InputError
from hscube.formats import read_cube
from hscube.wavelengths import parse_wavelengths
from tests.files.leaves import NM, VALUES, WAVELENGTHS, lines, listed, save_envi, save_text

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
RGB = VALUES[..., :3]


def assert_is_the_cube(path, atol=0, **options):
    cube = read_cube(path, **options)
    np.testing.assert_allclose(cube.values, VALUES, atol=atol)
    np.testing.assert_allclose(cube.wavelengths_nm, NM)


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def save_geotiff(path, describe, values=VALUES, driver="GTiff", **options):
    with rasterio.open(path, "w", driver, 5, 4, 61, dtype=values.dtype, **options) as file:
        file.write(values.transpose(2, 0, 1))
        for band, nm in enumerate(NM, 1):
            describe(file, band, nm)
    return path


def tag_wavelength(file, band, nm):
    file.update_tags(band, wavelength=nm)


@pytest.mark.parametrize(
    "options",
    [
        {"compress": "lzw"},
        {"compress": "deflate", "predictor": 3},
        {"compress": "zstd", "interleave": "band"},
        {"compress": "packbits"},
        {"compress": "lzma"},
        {"compress": "lerc"},
        {"compress": "lerc_zstd", "interleave": "band", "tiled": True, "blockxsize": 16, "blockysize": 16},
        {"driver": "COG", "blocksize": 128},
    ],
    ids=str,
)
def test_every_compression_of_gdal(tmp_path, options):
    values = VALUES.copy()
    values[1, 1] = np.nan
    cube = read_cube(save_geotiff(tmp_path / "a.tif", tag_wavelength, values, **options))
    np.testing.assert_array_equal(cube.values, values)


def test_pages_that_were_written_one_by_one_are_bands(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(np.zeros((2, 2, 3), np.uint8))  # a thumbnail
        for band, nm in enumerate(NM):
            file.write(VALUES[..., band], extratags=[("PageName", "s", 0, f"{nm:g} nm")])
    assert_is_the_cube(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "describe",
    [
        lambda file, band, nm: file.update_tags(band, "IMAGERY", CENTRAL_WAVELENGTH_UM=nm / 1000),
        lambda file, band, nm: file.set_band_description(band, f"Band {band} ({nm} Nanometers)"),
        lambda file, band, nm: file.update_tags(band, wavelength=nm / 1000, wavelength_units="Micrometers"),
    ],
)
@pytest.mark.parametrize("profile", ["GDALGeoTIFF", "BASELINE"], ids=["in the file", "in .aux.xml"])
def test_wavelengths_where_gdal_keeps_them(tmp_path, describe, profile):
    assert_is_the_cube(save_geotiff(tmp_path / "a.tif", describe, profile=profile))


def test_a_header_beside_a_tiff_describes_it(tmp_path):
    numbers = np.rint(VALUES * 1000).astype("int16")
    save_envi(tmp_path / "a.hdr", numbers, WAVELENGTHS + "file type = TIFF\nreflectance scale factor = 1000")
    (tmp_path / "a.img").unlink()
    tifffile.imwrite(tmp_path / "a.tif", numbers, photometric="minisblack", planarconfig="contig")
    assert_is_the_cube(tmp_path / "a.tif", atol=6e-4)
    assert_is_the_cube(tmp_path / "a.hdr", atol=6e-4)


@pytest.mark.parametrize(
    "fields",
    [
        f"wavelengths = {listed(NM)}",
        f"band names = {listed(f'{nm:g} Nanometers' for nm in NM)}",
        f"band names = {listed(f'Resize (Band {n}:x.img) ({nm / 1000:.4f})' for n, nm in enumerate(NM))}",
        f"{WAVELENGTHS}wavelength units = Nanometers (nm)",
        f"{WAVELENGTHS}wavelength units = <unspecified>",
        f"wavelength = {listed(NM / 1000)}\nwavelength units = microns [um]",
    ],
    ids=range(6),
)
def test_wavelengths_wherever_a_header_has_them(tmp_path, fields):
    assert_is_the_cube(save_envi(tmp_path / "a.hdr", fields=fields))


def test_bands_that_are_only_numbered_have_no_wavelengths(tmp_path):
    save_envi(tmp_path / "a.hdr", RGB, "band names = {Band 1, Band 2, Band 3}\nwavelength = {1, 2, 3}")
    io.savemat(tmp_path / "a.mat", {"x": VALUES[..., :9], "bands": np.arange(1, 10)})
    assert [read_cube(tmp_path / name).wavelengths_nm for name in ("a.hdr", "a.mat")] == [None, None]


@pytest.mark.parametrize(
    "text",
    [
        "wavelength\n" + lines("{}", NM + 0.5),
        "band;centre (nm);fwhm\n" + lines("{};{:.0f},5;3,1", range(1, 62), NM),
        lines("{:.0f},5", NM),
        ", ".join(map(str, NM + 0.5)),
        lines("{} {}", range(61), (NM + 0.5) / 1000),
    ],
    ids=range(5),
)
def test_a_file_of_wavelengths(tmp_path, text):
    np.testing.assert_allclose(parse_wavelengths(str(save_text(tmp_path / "nm.csv", text))), NM + 0.5)


@pytest.mark.parametrize("suffix", [".hyspex", "", ".cube", ".dat"])
def test_envi_data_with_any_extension(hsscan, tmp_path, suffix):
    header = save_envi(tmp_path / "a.hdr", suffix=suffix)
    (tmp_path / "a.png").write_bytes(bytes(VALUES.nbytes))
    assert_is_the_cube(header)
    assert "61 bands, 400 to 1000 nm" in hsscan("info", header.with_suffix(suffix)).out


def test_a_dat_file_of_text_is_a_spectrum_even_beside_a_cube(hsscan, tmp_path):
    save_envi(tmp_path / "a.hdr")
    assert "2 bands" in hsscan("info", save_text(tmp_path / "a.dat", "400,0.1\n500,0.2\n")).out


def test_netcdf_with_named_axes(tmp_path):
    array = xarray.DataArray(VALUES, {"wavelength": NM}, ("x", "y", "wavelength"), "datacube")
    array.transpose("wavelength", ...).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    assert_is_the_cube(tmp_path / "a.nc")


@pytest.mark.parametrize("axes", [(2, 0, 1), (0, 2, 1), (0, 1, 2)])
def test_the_band_axis_is_the_one_that_fits_the_wavelengths(tmp_path, axes):
    io.savemat(tmp_path / "a.mat", {"I": VALUES.transpose(axes), "rgb": RGB, "bands": NM})
    assert_is_the_cube(tmp_path / "a.mat")
    assert_is_the_cube(
        save_hdf5(tmp_path / "a.h5", {"x": VALUES.transpose(axes), "y": RGB}), wavelengths_nm=NM
    )


def test_bands_by_pixels_with_the_images_size(tmp_path):
    io.savemat(tmp_path / "a.mat", {"Y": VALUES.reshape(20, 61, order="F").T, "nRow": 4, "nCol": 5})
    assert_is_the_cube(tmp_path / "a.mat", wavelengths_nm=NM)


def test_a_cube_deep_in_a_file_takes_the_wavelengths_nearest_to_it(tmp_path):
    arrays = {"a/wavelength": NM + 7, "b/data": np.rint(VALUES * 1e4).astype("i2"), "b/about/Wavelength": NM}
    with h5py.File(save_hdf5(tmp_path / "a.h5", arrays | {"b/about/weather": RGB}), "r+") as file:
        file["b/data"].attrs.update(Scale_Factor=[1e4], Data_Ignore_Value=[-9999.0])
    assert_is_the_cube(tmp_path / "a.h5", atol=6e-5)


def test_the_user_chooses_among_several_cubes(hsscan, tmp_path):
    path = save_hdf5(tmp_path / "a.h5", {"radiance": 9 * VALUES, "rho": VALUES, "wl": NM})
    assert "radiance (4, 5, 61), rho (4, 5, 61). Choose with --variable" in hsscan("info", path).err
    assert "values 0.036 to 0.55" in hsscan("info", path, "--variable", "rho").out


def test_two_axes_that_may_be_the_bands_are_refused(tmp_path):
    with pytest.raises(InputError, match="either of two axes"):
        read_cube(save_hdf5(tmp_path / "a.h5", {"x": np.ones((61, 61, 5)), "wl": NM}))
