"""Read and write cubes, choosing the format by the file's extension."""

from hscube.formats.files import cube_file, read_cube, write_cube

__all__ = ["cube_file", "read_cube", "write_cube"]
