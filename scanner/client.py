"""Drive a running daemon from Python.

from scanner.client import Client
client = Client()
scan = client.start(rows=45, cols=90, exposures_ms=[10], plot="A1")
client.wait(scan)
cube = client.dataset(scan)
"""

import os
import secrets
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import quote

import httpx
from pydantic_core import to_jsonable_python

from hscube.atomic import replacing
from hscube.errors import HsscanError, InputError
from scanner.models import Estimate, Queue, Scan, ServiceConfig, State, White
from scanner.progress_bar import ProgressBar
from scanner.store import CUBE_FILES, refuse_harmful_outputs

if TYPE_CHECKING:
    import xarray

POLL_S = 0.2
RESTART_S = 60.0  # how long a wait outlasts a daemon that does not answer
TIMEOUT_S = 30.0


class Unreachable(HsscanError):
    """No daemon answered."""


class Client:
    """`url` and `token` default to HSSCAN_URL and HSSCAN_TOKEN, then to a daemon on this computer.

    A scan is named by its record or its id. A refusal raises `InputError`, a failure `HsscanError`.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.url = (
            url or os.environ.get("HSSCAN_URL") or f"http://{ServiceConfig().host}:{ServiceConfig().port}"
        )
        token = token or os.environ.get("HSSCAN_TOKEN")
        try:
            self._http = httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                timeout=TIMEOUT_S,
                trust_env=False,  # an office's proxy cannot reach a scanner in a truck
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise InputError(f"The address {self.url!r} or the token is not valid: {error}") from error
        weakref.finalize(self, self._http.close)  # a script need not use `with`
        if self._http.base_url.scheme not in ("http", "https"):
            raise InputError(f"The address {self.url!r} must begin with http:// or https://.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def health(self) -> dict[str, Any]:
        return dict(self._ask("GET", "/health"))

    def estimate(self, **request: Any) -> Estimate:
        """Return the grid, duration and size of a scan, without starting it."""
        return Estimate(**self._ask("POST", "/scans/estimate", request))

    def start(self, **request: Any) -> Scan:
        """Queue a scan. The arguments are the fields of `POST /scans`."""
        once = {"Idempotency-Key": secrets.token_hex(16)}
        try:
            return Scan(**self._ask("POST", "/scans", request, headers=once))
        except Unreachable:  # perhaps only the answer was lost
            return Scan(**self._ask("POST", "/scans", request, headers=once))

    def scan(self, scan: Scan | str) -> Scan:
        return Scan(**self._ask("GET", _path(scan)))

    def scans(
        self, search: str = "", state: State | None = None, limit: int = 50, offset: int = 0
    ) -> list[Scan]:
        """Return scans whose id and labels hold every word of `search`, newest first."""
        query = {"q": search, "limit": limit, "offset": offset} | ({"state": state} if state else {})
        return [Scan(**found) for found in self._ask("GET", "/scans", params=query)]

    def queue(self) -> Queue:
        """Return the scans and references that the rig has still to finish."""
        return Queue(**self._ask("GET", "/queue"))

    def pause(self, scan: Scan | str, hold_queue: bool = False) -> Scan:
        """With `hold_queue`, as in `resume` and `cancel`, the next scan waits for a resume of its own."""
        return self._tell(scan, "pause", hold_queue)

    def resume(self, scan: Scan | str, hold_queue: bool = False) -> Scan:
        return self._tell(scan, "resume", hold_queue)

    def cancel(self, scan: Scan | str, hold_queue: bool = False) -> Scan:
        return self._tell(scan, "cancel", hold_queue)

    def process(self, scan: Scan | str, method: str | None = None, overwrite: bool = False) -> Scan:
        """Have whatever was measured turned into reflectance."""
        return Scan(**self._ask("POST", _path(scan, "process"), {"method": method, "overwrite": overwrite}))

    def annotate(self, scan: Scan | str, **labels: Any) -> Scan:
        return Scan(**self._ask("PATCH", _path(scan), labels))

    def delete(self, scan: Scan | str) -> None:
        """Move a scan to the daemon's trash folder."""
        with self._answer("DELETE", _path(scan)):
            pass

    def capture_white(self, **order: Any) -> White:
        """Capture a reference and wait for it. The arguments are the fields of `POST /white`."""
        white = White(**self._ask("POST", "/white", order))
        while white.state in ("queued", "running"):
            time.sleep(POLL_S)
            white = White(**self._ask("GET", f"/white/{white.id}"))
        if white.state != "done":
            raise HsscanError(f"The {white.kind} reference is {white.state}. {white.message}".strip())
        return white

    def watch(self, scan: Scan | str, progress: bool = True) -> Scan:
        """Follow a scan, through a restart of the daemon too, until it ends or needs someone."""
        latest, answered_s, told = self.scan(scan), time.monotonic(), ""
        with ProgressBar(latest.pixels_total, progress) as bar:
            while True:
                bar.show(latest.phase or latest.state, latest.pixels_done, latest.seconds_left)
                if latest.at_rest and not latest.resumes_itself:
                    return latest
                if progress and latest.message not in ("", told):
                    bar.tell(told := latest.message)
                time.sleep(POLL_S)
                try:
                    latest, answered_s = self.scan(scan), time.monotonic()
                except Unreachable:
                    if time.monotonic() - answered_s > RESTART_S:
                        raise

    def wait(self, scan: Scan | str, progress: bool = True) -> Scan:
        """Watch a scan until it is done, or raise with the reason why it is not."""
        last = self.watch(scan, progress)
        if last.state != "done":
            raise HsscanError(last.headline)
        return last

    def download(self, scan: Scan | str, name: str, path: Path | str, overwrite: bool = False) -> Path:
        """Copy one of a scan's `files` to `path`."""
        refuse_harmful_outputs([Path(path)], [], overwrite)
        with (
            self._answer("GET", _path(scan, "files", name)) as answer,
            replacing(Path(path)) as temporary,
            temporary.open("wb") as file,
        ):
            file.writelines(answer.iter_bytes())
        return Path(path)

    def dataset(
        self, scan: Scan | str, source: Literal["restored", "measured"] = "restored"
    ) -> xarray.Dataset:
        """Return `reflectance`, `noise` and `flags` over (row, col, wavelength), with labels as `attrs`."""
        import xarray

        if source not in CUBE_FILES:
            raise InputError(f"The source must be restored or measured, not {source!r}.")
        record = self.scan(scan)
        with TemporaryDirectory() as folder:
            path = self.download(record, CUBE_FILES[source], Path(folder, "cube.h5"))
            return xarray.load_dataset(path, engine="h5netcdf").assign_attrs(record.as_attrs(record.id))

    def _tell(self, scan: Scan | str, action: str, hold_queue: bool) -> Scan:
        return Scan(**self._ask("POST", _path(scan, action), params={"hold_queue": hold_queue}))

    def _ask(self, method: str, path: str, body: dict[str, Any] | None = None, **extra: Any) -> Any:
        content = to_jsonable_python(body, fallback=lambda array: array.tolist())
        with self._answer(method, path, json=content, **extra) as answer:
            answer.read()
            return answer.json()

    @contextmanager
    def _answer(self, method: str, path: str, **extra: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **extra) as answer:
                if not answer.is_success:
                    raise self._error_in(answer)
                yield answer
        except httpx.TransportError as error:
            raise Unreachable(
                f"No daemon answers at {self.url} ({error}). Is `hsscan serve` running?"
            ) from None

    def _error_in(self, answer: httpx.Response) -> HsscanError:
        answer.read()
        try:
            reason = str(answer.json()["detail"])
        except ValueError, LookupError, TypeError:
            reason = f"{self.url} answered {answer.status_code} {answer.reason_phrase}."
        return InputError(reason) if answer.is_client_error else HsscanError(reason)


def _path(scan: Scan | str, *rest: str) -> str:
    parts = (scan.id if isinstance(scan, Scan) else scan, *rest)
    if not all(part.strip(".") for part in parts):
        raise InputError(f"{'/'.join(parts)!r} names no scan or file.")
    return "/".join(["/scans", *(quote(part, safe="") for part in parts)])
