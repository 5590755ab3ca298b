"""The person at the terminal, as a running acquisition sees them: a progress bar, questions and Ctrl-C."""

import logging
import signal
import sys
from contextlib import ExitStack
from typing import Self

import click

from scanner.models import Progress
from scanner.progress_bar import ProgressBar


class Terminal(logging.Handler):
    """The bar appears with the first progress, so that a refusal is its own line and nothing else."""

    def __init__(self, pixels_total: int, unit: str = "pixels") -> None:
        super().__init__(logging.WARNING)
        self._pixels_total, self._pixels_done, self._unit = pixels_total, 0, unit
        self._bar: ProgressBar | None = None
        self._interrupted = False
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        for stop in (signal.SIGINT, signal.SIGTERM):
            self._stack.callback(signal.signal, stop, signal.signal(stop, self._interrupt))
        logging.getLogger("scanner").addHandler(self)
        self._stack.callback(logging.getLogger("scanner").removeHandler, self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def stop_requested(self) -> bool:
        return self._interrupted

    def has_seen_progress(self) -> bool:
        return self._bar is not None

    def report(self, progress: Progress) -> None:
        self._bar = self._bar or self._stack.enter_context(ProgressBar(self._pixels_total, unit=self._unit))
        self._pixels_done = progress.pixels_done
        self._bar.show(progress.phase, progress.pixels_done, progress.seconds_left)

    def announce(self, phase: str) -> None:
        if self._bar:
            self._bar.show(phase, self._pixels_done)

    def confirms(self, question: str) -> bool:
        if not sys.stdin.isatty():
            return False
        signal.signal(signal.SIGINT, signal.default_int_handler)  # or Ctrl-C could not end the prompt
        try:
            return click.confirm(
                f"\n{question}\nGo on? No keeps what was measured, and frees the rig.", err=True
            )
        except click.Abort:
            return False
        finally:
            signal.signal(signal.SIGINT, self._interrupt)

    def emit(self, record: logging.LogRecord) -> None:
        if self._bar:
            self._bar.tell(record.getMessage().partition("\n")[0])

    def _interrupt(self, *signal_and_frame: object) -> None:
        self._interrupted = True
