import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from scipy import io

from hscube.colour import NO_DATA_RGB
from hscube.cube import Cube, Flag
from hscube.errors import InputError
from hscube.formats import read_cube, write_cube

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
SUFFIXES = [".h5", ".hdr", ".npz", ".mat", ".tif"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_cube_comes_back_as_it_was(tmp_path, cube, suffix):
    write_cube(tmp_path / f"a{suffix}", cube)
    back = read_cube(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(back.values, cube.values, strict=True)
    np.testing.assert_array_equal(back.wavelengths_nm, cube.wavelengths_nm)
    assert back.attrs == cube.attrs
    if suffix in (".h5", ".npz", ".mat"):
        np.testing.assert_array_equal(back.noise, cube.noise)
        np.testing.assert_array_equal(back.flags, cube.flags)


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    values=arrays.arrays(
        st.sampled_from(["float32", "float64", "int16"]),
        arrays.array_shapes(min_dims=3, max_dims=3, max_side=4),
    ),
    text=st.text(),
    has_wavelengths=st.booleans(),
)
def test_any_shape_and_any_text_survive(tmp_path_factory, suffix, values, text, has_wavelengths):
    path = tmp_path_factory.mktemp("cube") / f"a{suffix}"
    nm = 400.0 + np.arange(values.shape[2]) if has_wavelengths else None
    write_cube(path, Cube(values, nm, attrs={"note": text.replace("\0", "")}))
    back = read_cube(path, keep_type=True)
    np.testing.assert_array_equal(back.values, values, strict=True)
    np.testing.assert_array_equal(back.wavelengths_nm, nm)
    assert back.attrs == {"note": text.replace("\0", "")}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("share", [0, 0.3, 0.6])
def test_a_file_cut_short_is_refused(tmp_path, cube, suffix, share):
    write_cube(tmp_path / f"a{suffix}", cube)
    data = tmp_path / f"a{suffix}".replace(".hdr", ".img")
    data.write_bytes(data.read_bytes()[: int(share * data.stat().st_size)])
    with pytest.raises(InputError, match="Cannot read"):
        read_cube(tmp_path / f"a{suffix}")


def test_hdf5_opens_in_xarray_and_leads_a_nexus_viewer_to_the_cube(tmp_path, cube):
    write_cube(tmp_path / "a.h5", cube)
    with xarray.open_dataset(tmp_path / "a.h5", engine="h5netcdf") as dataset:
        assert dataset.reflectance.dims == dataset.flags.dims == ("row", "col", "wavelength")
        np.testing.assert_array_equal(dataset.wavelength, cube.wavelengths_nm)
    with h5py.File(tmp_path / "a.h5") as file:
        entry = file[file.attrs["default"]]
        plot = entry[entry.attrs["default"]]
        np.testing.assert_array_equal(plot[plot.attrs["signal"]], cube.values)


def test_reads_a_packed_bands_first_file_from_xarray(tmp_path, cube):
    array = xarray.DataArray(
        cube.values, {"wavelength": cube.wavelengths_nm}, ("y", "x", "wavelength"), "rho"
    )
    packing = {"rho": {"dtype": "int16", "scale_factor": 1e-4, "_FillValue": -9999}}
    array.transpose("wavelength", ...).to_netcdf(tmp_path / "a.h5", engine="h5netcdf", encoding=packing)
    np.testing.assert_allclose(read_cube(tmp_path / "a.h5").values, cube.values, atol=1e-4)


def test_tiff_opens_in_gdal_and_comes_back_from_it(tmp_path, cube):
    write_cube(tmp_path / "a.tif", cube)
    with rasterio.open(tmp_path / "a.tif") as ours:
        np.testing.assert_array_equal(ours.read().transpose(1, 2, 0), cube.values)
        with rasterio.open(
            tmp_path / "b.tif", "w", **{**ours.profile, "interleave": "band", "compress": "deflate"}
        ) as theirs:
            theirs.write(ours.read())
            for band in ours.indexes:
                theirs.update_tags(band, **ours.tags(band))
    back = read_cube(tmp_path / "b.tif")
    np.testing.assert_array_equal(back.values, cube.values)
    np.testing.assert_array_equal(back.wavelengths_nm, cube.wavelengths_nm)


def test_reads_a_tiff_with_a_page_per_band(tmp_path, cube):
    tifffile.imwrite(tmp_path / "a.tif", cube.values.transpose(2, 0, 1), photometric="minisblack")
    np.testing.assert_array_equal(read_cube(tmp_path / "a.tif").values, cube.values)


def test_reads_matlab_files_with_other_names(tmp_path, cube):
    io.savemat(tmp_path / "old.mat", {"salinas": cube.values, "wl": cube.wavelengths_nm / 1000, "n": 3})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["img"], file["lambda"] = cube.values.T, cube.wavelengths_nm[:, None]
    for name in ("old.mat", "new.mat"):
        back = read_cube(tmp_path / name)
        np.testing.assert_array_equal(back.values, cube.values)
        np.testing.assert_allclose(back.wavelengths_nm, cube.wavelengths_nm)


def test_unsigned_full_scale_is_one(tmp_path):
    np.savez(tmp_path / "a.npz", cube=np.full((1, 1, 2), 65535, np.uint16), wavelengths_nm=[500, 600])
    assert read_cube(tmp_path / "a.npz").values.tolist() == [[[1, 1]]]


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", cube=np.empty((1, 1, 1), object))
    with pytest.raises(InputError, match="allow_pickle"):
        read_cube(tmp_path / "a.npz")


def test_a_huge_cube_is_refused_by_its_declared_size(tmp_path):
    shape = (10_000, 10_000, 100)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("cube", shape, "f4", chunks=True)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("cube.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": shape})
    for name in ("a.h5", "a.npz"):
        with pytest.raises(InputError, match="the limit is 500,000,000"):
            read_cube(tmp_path / name)


def test_csv_has_a_spectrum_per_pixel(tmp_path, cube):
    write_cube(tmp_path / "a.csv", cube)
    table = pd.read_csv(tmp_path / "a.csv", index_col=["row", "col"])
    np.testing.assert_allclose(table.filter(like="nm_"), cube.values.reshape(20, 31), rtol=1e-6)
    assert table.loc[(1, 2), "flags"] == Flag.MISSING
    assert table.columns[1] == "nm_400.123"


def test_png_shows_colours_and_gaps(tmp_path):
    nm = np.arange(400.0, 701, 10)
    spectra = [nm > 600, abs(nm - 535) < 35, nm < 490, nm * 0 + 1, nm * np.nan]
    write_cube(tmp_path / "a.png", Cube(np.array([spectra], np.float32), nm))
    red, green, blue, white, gap = np.array(Image.open(tmp_path / "a.png"))[0].astype(int)
    assert [red.argmax(), green.argmax(), blue.argmax()] == [0, 1, 2]
    assert np.ptp(white) <= 1
    assert tuple(gap) == NO_DATA_RGB
