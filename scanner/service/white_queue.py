"""References waiting to be captured. They are wanted now, so they do not outlive a restart."""

import secrets
import threading

from scanner.models import (
    Conflict,
    NotFound,
    Progress,
    QueueFull,
    ReferenceKind,
    ScanRequest,
    White,
    WhiteState,
)

MAX_WAITING = 8
REMEMBERED = 50


class WhiteQueue:
    def __init__(self, changed: threading.Condition) -> None:
        self._changed = changed
        self._whites: dict[str, White] = {}
        self._waiting: dict[str, ScanRequest] = {}

    def __getitem__(self, white_id: str) -> White:
        if white := self._whites.get(white_id):
            return white
        raise NotFound(f"There is no white {white_id[:40]!r} among the last {REMEMBERED}.")

    def latest(self) -> list[White]:
        return list(self._whites.values())[::-1]

    def unfinished(self) -> list[White]:
        """Return those that are queued or running, oldest first."""
        return [white for white in list(self._whites.values()) if white.state in ("queued", "running")]

    def add(self, kind: ReferenceKind, request: ScanRequest, scheduled: bool = False) -> White:
        with self._changed:
            if len(self._waiting) >= MAX_WAITING:
                raise QueueFull(f"{MAX_WAITING} references are waiting already, which is the limit.")
            white = White(id=secrets.token_hex(4), kind=kind, scheduled=scheduled)
            self._whites[white.id], self._waiting[white.id] = white, request
            ended = [old.id for old in self._whites.values() if old.state not in ("queued", "running")]
            for old_id in ended[:-REMEMBERED]:
                del self._whites[old_id]
            self._changed.notify_all()
            return white

    def cancel(self, white_id: str) -> White:
        with self._changed:
            if self[white_id].state not in ("queued", "running"):
                raise Conflict(f"White {white_id} is {self[white_id].state}, so it cannot be cancelled.")
            self._waiting.pop(white_id, None)
            return self.enter(white_id, "cancelled")

    def start_next(self) -> tuple[White, ScanRequest] | None:
        with self._changed:
            white_id = next(iter(self._waiting), None)
            return (self.enter(white_id, "running"), self._waiting.pop(white_id)) if white_id else None

    def advance(self, white_id: str, progress: Progress) -> None:
        news = {"pixels_done": progress.pixels_done, "seconds_left": progress.seconds_left}
        with self._changed:
            self._whites[white_id] = self[white_id].model_copy(update=news)

    def enter(self, white_id: str, state: WhiteState, message: str = "") -> White:
        news = {"state": state, "message": message, "seconds_left": None}
        with self._changed:
            white = self._whites[white_id] = self[white_id].model_copy(update=news)
            return white
