"""The one reader for text tables, as instruments, spreadsheets and people write them."""

from hscube.tables.table import Table, read_table

__all__ = ["Table", "read_table"]
