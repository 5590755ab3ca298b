"""Read and write cubes, choosing the format by the file's extension."""

from hscube.formats.files import (
    CubeFile,
    cube_files_in,
    files_read,
    files_written,
    is_cube_file,
    read_cube,
    write_cube,
)

__all__ = [
    "CubeFile",
    "cube_files_in",
    "files_read",
    "files_written",
    "is_cube_file",
    "read_cube",
    "write_cube",
]
