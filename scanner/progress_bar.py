"""The progress bar of the command line and the Python client."""

import sys
from typing import Self

from tqdm import tqdm


class ProgressBar:
    """Shows the rig's own estimate of the time left, which knows of whites and retakes."""

    def __init__(self, pixels_total: int, shown: bool = True, unit: str = "pixels") -> None:
        layout = "{percentage:3.0f}%|{bar}| {n}/{total} {unit} {desc}"
        every_s = 0.2 if sys.stderr.isatty() else 5.0  # a log file keeps every redrawing
        self._bar = tqdm(
            total=pixels_total,
            unit=unit,
            bar_format=layout,
            disable=not (shown and pixels_total),
            miniters=0,
            mininterval=every_s,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()

    def show(self, phase: str, pixels_done: int, seconds_left: float | None = None) -> None:
        left = f", {tqdm.format_interval(seconds_left)} left" if seconds_left else ""
        self._bar.set_description_str(f"({phase}{left})", refresh=False)
        self._bar.update(max(pixels_done - self._bar.n, 0))

    def tell(self, line: str) -> None:
        """Print a line above the bar."""
        self._bar.write(line, file=sys.stderr)
