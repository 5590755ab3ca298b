"""Rewrite a finished scan's raw.h5 in a quarter of the space, with every count unchanged.

Gzip halves it. A sweep also holds most frames twice, in `counts` and in `frames/counts`. There only `counts`
keeps them, and `frames/counts` becomes a virtual dataset: the cells in order, followed by `frames/others`.
"""

from pathlib import Path

import h5py
import numpy as np

from hscube.atomic import replacing
from hscube.cube import Array
from hscube.formats.compression import write_compressed
from scanner.store.layout import (
    STRUCTURE_BYTES,
    FrameKind,
    counts_crcs,
    group_of,
    label_datasets,
    note_closing,
    record_crcs,
    write_header,
)
from scanner.store.raw import RawScan, all_spectrometers

# A damaged byte costs its whole chunk. So each frame outside the cells, such as a white, has a chunk to
# itself, and the records are not compressed at all.
_CELLS_IN_A_CHUNK = 32
_INDEX_BYTES_PER_FRAME = 24  # allows for a third of the frames to lie outside the cells


def compact(path: Path) -> None:
    """Replace the file by its compact form, once that has been read back and found the same.

    A file that is compact, damaged or of an older format is left as it is.
    """
    if _is_worth_compacting(path):
        with replacing(path) as temporary:
            _write_checked(path, temporary)


def _is_worth_compacting(path: Path) -> bool:
    return all(raw.can_append and not raw.damaged_frames for raw in all_spectrometers(path))


def _write_checked(source: Path, target: Path) -> None:
    """A function of its own, so that the source is unmapped before it is replaced, as Windows demands."""
    originals = all_spectrometers(source)
    _write(originals, target)
    for original, copy in zip(originals, all_spectrometers(target), strict=True):
        same_frames = np.array_equal(original.records["counts_crc"], copy.records["counts_crc"])
        if not (same_frames and np.array_equal(original.cell_counts, copy.cell_counts)):
            raise OSError(f"The compact copy of {source} did not read back as it was written.")


def _write(raws: list[RawScan], path: Path) -> None:
    first = raws[0]
    structure_bytes = STRUCTURE_BYTES + _INDEX_BYTES_PER_FRAME * sum(raw.frame_count for raw in raws)
    with h5py.File(path, "w", libver=("earliest", "v110"), meta_block_size=structure_bytes) as file:
        write_header(file, first.header, [raw.corrections for raw in raws])
        note_closing(file, first.duration_s, [raw.frame_count for raw in raws])
        file["done"] = first.done.astype(np.uint8)
        write_compressed(file, "scan/journal", np.frombuffer(first.journal + b"\0", np.uint8))
        for raw in raws:
            _write_frames(file, raw)
        pixels = first.header.counts_shape[3]
        write_compressed(file, "counts", first.cell_counts, (1, 1, _CELLS_IN_A_CHUNK, pixels))
        label_datasets(file)


def _write_frames(file: h5py.File, raw: RawScan) -> None:
    group, table = group_of(raw.spectrometer), raw.table.copy()
    in_slots = np.flatnonzero(table["kind"] != FrameKind.PIXEL)
    old_slots, pixels = table["slot"][in_slots], raw.slot_counts.shape[1]
    cells = _cells_holding(raw, table[in_slots])
    own_slots = old_slots[cells < 0]
    others = raw.slot_counts[own_slots]
    shares_cells = bool((cells >= 0).any())
    cell_count = raw.done.size if shares_cells else 0
    table["slot"][in_slots] = np.where(cells >= 0, cells, cell_count + np.cumsum(cells < 0) - 1)
    table["record_crc"] = record_crcs(table)
    file[f"{group}frames/record"] = table
    name = "frames/others" if shares_cells else f"{group}frames/counts"
    write_compressed(file, name, others, (1, pixels))
    if shares_cells:
        layout = h5py.VirtualLayout((cell_count + len(others), pixels), "<u2")
        layout[:cell_count] = h5py.VirtualSource(".", "/counts", raw.cell_counts.shape)
        layout[cell_count:] = h5py.VirtualSource(".", f"/{name}", others.shape)
        file.create_virtual_dataset("frames/counts", layout)


def _cells_holding(raw: RawScan, records: Array) -> Array:
    """Return the number of the cell of `counts` that holds the very same frame, or -1 where none does."""
    found = np.full(len(records), -1)
    if raw.header.mode == "sweep" and not raw.spectrometer:
        cells = raw.cell_counts.reshape(raw.done.size, -1)
        by_crc = {crc: number for number, crc in enumerate(counts_crcs(cells).tolist())}
        for index, (crc, slot) in enumerate(records[["counts_crc", "slot"]].tolist()):
            if crc in by_crc and np.array_equal(cells[by_crc[crc]], raw.slot_counts[slot]):
                found[index] = by_crc[crc]
    return found
