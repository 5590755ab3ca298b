"""Time reading and writing a scan-sized ENVI cube beside `spectral` and GDAL, and a pixel's or band's view.

    python -m benchmarks.files_speed [--rows 100 --cols 100 --bands 2500]

Every reader returns float32 (row, col, band) in memory. Files are in the page cache. Times are medians.
"""

import argparse
import os
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import rasterio
import spectral

from hscube.bands import band_mean
from hscube.colour import true_colour
from hscube.cube import Cube
from hscube.formats import read_cube, write_cube
from hscube.regions import Region, mean_spectrum
from scanner.analysis import compute_index
from scanner.analysis.unusual import unusual_pixels
from scanner.outputs.pictures import colour_scale, image_png


def timed(work, repeats=5):
    wall, cpu = [], []
    for _ in range(repeats):
        started = time.perf_counter(), time.process_time()
        work()
        wall.append(time.perf_counter() - started[0])
        cpu.append(time.process_time() - started[1])
    return f"{1000 * statistics.median(wall):.1f} ({1000 * statistics.median(cpu):.1f})"


def sync(path):
    """Make a peer's file as durable as ours."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def compare_envi(cube, folder, interleave):
    header, theirs = folder / "ours.hdr", folder / "theirs.hdr"
    rows, cols, bands = cube.values.shape

    def spectral_write():
        metadata = {"wavelength": cube.wavelengths_nm.tolist()}
        spectral.envi.save_image(
            str(theirs), cube.values, interleave=interleave, metadata=metadata, force=True
        )
        sync(theirs.with_suffix(".img"))

    def gdal_write():
        with rasterio.open(
            folder / "gdal.img", "w", "ENVI", cols, rows, bands, dtype="float32", interleave=interleave
        ) as file:
            file.write(cube.values.transpose(2, 0, 1))
        sync(folder / "gdal.img")

    def gdal_read():
        with rasterio.open(header.with_suffix(".img")) as file:
            return file.read().transpose(1, 2, 0)

    writers = (lambda: write_cube(header, cube, True, interleave=interleave), spectral_write, gdal_write)
    readers = (lambda: read_cube(header).values, lambda: spectral.open_image(str(header)).load(), gdal_read)
    print(f"| write {interleave} |", " | ".join(map(timed, writers)), "|")
    assert all(np.array_equal(read(), cube.values) for read in readers)
    print(f"| read {interleave} |", " | ".join(map(timed, readers)), "|")


def time_views(cube, folder):
    write_cube(folder / "cube.h5", cube)
    views = {
        "load the HDF5 cube, with noise and flags": lambda: read_cube(folder / "cube.h5"),
        "a pixel's spectrum": lambda: mean_spectrum(cube, Region(3, 3, 4, 4)),
        "the whole cube's spectrum": lambda: mean_spectrum(cube, Region.whole(cube)),
        "a band as PNG": lambda: image_png(colour_scale(band_mean(cube, 670, 10).trusted)[0]),
        "NDVI as PNG": lambda: image_png(colour_scale(compute_index(cube, "NDVI").values)[0]),
        "true colour as PNG": lambda: image_png(true_colour(cube.values, cube.bands_nm, None)),
        "unusual pixels": lambda: unusual_pixels(cube),
    }
    print("\n| View | ms (CPU ms) |\n|---|---|")
    for name, view in views.items():
        print(f"| {name} | {timed(view)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("rows", 100), ("cols", 100), ("bands", 2500)):
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    shape = (size.rows, size.cols, size.bands)
    nm = np.linspace(400, 1000, size.bands)
    leaf = np.where(nm > 710, 0.45, 0.05).astype(np.float32)
    values = leaf + 0.01 * np.random.default_rng(0).standard_normal(shape, np.float32)
    cube = Cube(values, nm, np.full(shape, 0.01, np.float32), np.zeros(shape, np.uint8))
    warnings.simplefilter("ignore")  # the peers remark on every file without map coordinates
    print(f"{shape}, spectral {spectral.__version__}, GDAL {rasterio.__gdal_version__}\n")
    print("| ms (CPU ms) | hsscan | spectral | GDAL |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for interleave in ("bsq", "bil", "bip"):
            compare_envi(cube, Path(folder), interleave)
        time_views(cube, Path(folder))


if __name__ == "__main__":
    main()
