"""What users take away: pictures, reports, tables and exported cubes."""

from scanner.outputs.demo_picture import draw_exposures
from scanner.outputs.export import DownloadFormat, ExportOptions, describe_file, export, export_download
from scanner.outputs.map_files import write_maps
from scanner.outputs.page_pictures import PictureOptions, colour_bar_png, live_png, picture_png
from scanner.outputs.report import report_download, report_html
from scanner.outputs.table import TableOptions, table_csv

__all__ = [
    "DownloadFormat",
    "ExportOptions",
    "PictureOptions",
    "TableOptions",
    "colour_bar_png",
    "describe_file",
    "draw_exposures",
    "export",
    "export_download",
    "live_png",
    "picture_png",
    "report_download",
    "report_html",
    "table_csv",
    "write_maps",
]
