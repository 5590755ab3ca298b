import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime

import h5py
import httpx
import pytest

from firmware_sim.controls import Controls
from testkit.daemon import SMALL, until
from testkit.evidence import error_from_scene


def total(daemon):
    return int(daemon.http.get("/scans").headers["X-Total-Count"])


def test_one_post_leaves_three_files_that_match_the_scene_in_the_time_foretold(daemon):
    request = {"rows": 8, "cols": 10, "site": "North", "position": {"latitude": 31.9, "longitude": 34.8}}
    estimate = daemon.http.post("/scans/estimate", json=request).json()
    answer = daemon.http.post("/scans", json=request)
    assert answer.status_code == 202
    daemon.wait_done(answer.json()["id"])
    daemon.wait_for(answer.json()["id"], lambda scan: not scan["comparing"])
    scan = daemon.http.get(answer.headers["Location"]).json()
    assert (scan["pixels_done"], scan["pixels_total"], scan["verdict"]["good"]) == (80, 80, True)
    assert scan["comparison"]["default"]["psnr_db"] > scan["comparison"]["raw"]["psnr_db"]
    assert error_from_scene(daemon.folder(scan["id"])).mean < 0.01

    def download(name):
        return daemon.http.get(f"/scans/{scan['id']}/files/{name}").raise_for_status().content

    with h5py.File(io.BytesIO(download("raw.h5"))) as raw:
        assert raw["counts"].shape[:3] == (3, 8, 10)
        assert estimate["expected_s"] == pytest.approx(raw.attrs["duration_s"], rel=0.1)
    for name in ("reflectance.h5", "restored.h5"):
        with h5py.File(io.BytesIO(download(name))) as cube:
            assert cube["reflectance"].shape[:2] == (8, 10)
    assert json.loads(download("labels.json"))["position"] == request["position"]
    assert daemon.http.get(f"/scans/{scan['id']}/files/scan.json").status_code == 404


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"rows": 0}', "rows: Input should be greater than or equal to 1"),
        ('{"rows": 512, "cols": 512}', "limit of 65536"),
        ('{"exposures_ms": [1]}', "3.8"),
        ('{"exposures_ms": [NaN]}', "finite"),
        ('{"exposure_ms": [10]}', "exposure_ms: Extra inputs"),
        ('{"pitch_deg": 5}', "prisms reach only"),
        ('{"mode": "sweep"}', "one exposure"),
        ('{"method": "magic"}', "hs-dncnn"),
        ('{"name": "\\ud800"}', "name"),
        ('{"\\ud800": 1}', "unicode"),
        ('{"rows": ', "JSON"),
        ("[]", "dictionary"),
    ],
)
def test_a_bad_request_is_refused_in_one_line_and_starts_nothing(daemon, body, words):
    before = total(daemon)
    answer = daemon.http.post("/scans", content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == 422
    assert words in answer.json()["detail"]
    assert "\n" not in answer.json()["detail"]
    assert total(daemon) == before


def test_retries_at_the_same_moment_start_one_scan(daemon):
    def post(request):
        return daemon.http.post("/scans", json=request, headers={"Idempotency-Key": "plot-7"})

    with ThreadPoolExecutor(4) as pool:
        assert len({answer.json()["id"] for answer in pool.map(post, [SMALL] * 4)}) == 1
    assert post(SMALL | {"rows": 5}).status_code == 422


def test_scans_are_listed_searched_annotated_and_moved_to_the_trash(daemon):
    first, second = daemon.submit(name="../x", crop="Sorghum"), daemon.submit(crop="sorghum", plot="B9")
    daemon.wait_done(first), daemon.wait_done(second)

    def found(**query):
        return [scan["id"] for scan in daemon.http.get("/scans", params=query).json()]

    assert found(q="SORGHUM") == [second, first]
    assert found(q="sorghum", limit=1, offset=1) == [first]
    assert found(q="b9 sorghum", state="done") == [second]
    assert found(q=first[-6:]) == [first]
    assert found(q=f"{first[:2]} sorghum") == []  # short words are labels, not parts of an id

    changed = daemon.http.patch(f"/scans/{first}", json={"notes": "rust on the flag leaf"}).json()
    assert changed["crop"] == "Sorghum"
    assert found(q="rust") == [first]
    assert "rust" in (daemon.folder(first) / "labels.json").read_text()
    assert daemon.http.patch(f"/scans/{first}", json={"rows": 9}).status_code == 422

    assert daemon.http.delete(f"/scans/{first}").status_code == 204
    assert daemon.http.get(f"/scans/{first}").status_code == 404
    assert (daemon.data_dir / "trash" / first / "raw.h5").exists()


def test_a_finished_scan_refuses_every_change_of_state(daemon):
    scan = daemon.wait_done(daemon.submit())["id"]
    for action in ("pause", "resume", "cancel", "process"):
        assert daemon.tell(scan, action).status_code == 409
    daemon.http.post(f"/scans/{scan}/process", json={"method": "hs-dncnn", "overwrite": True})
    daemon.wait_for(scan, lambda scan: not scan["processing"])
    with h5py.File(daemon.folder(scan) / "restored.h5") as restored:
        assert restored.attrs["method"] == "hs-dncnn"


def test_a_series_repeats_on_its_interval_and_then_ends(daemon):
    daemon.submit(name="series", repeat={"every_s": 2, "count": 2})

    def finished():
        scans = daemon.http.get("/scans", params={"q": "series"}).json()
        return [scan["state"] for scan in scans] == ["done", "done"] and scans

    second, first = until(finished)
    assert second["repeat_of"] == first["id"]
    due = datetime.fromisoformat(second["due_at"] or second["created_at"])
    assert (due - datetime.fromisoformat(first["created_at"])).total_seconds() >= 2


def test_a_white_is_captured_shown_and_used_by_a_target_scan(daemon):
    assert daemon.capture()["state"] == "done"
    until(lambda: daemon.health()["last_white"])
    assert not daemon.health()["last_white_stale"]
    scan = daemon.wait_done(daemon.submit(white="target", rows=8, cols=10))
    assert error_from_scene(daemon.folder(scan["id"])).mean < 0.02


def test_a_white_in_the_dark_fails_with_the_reason(daemon):
    controls = Controls(daemon.data_dir)
    controls.change(cover="cap")
    try:
        white = daemon.capture()
    finally:
        controls.change(cover="none")
    assert white["state"] == "failed"
    assert "panel" in white["message"]


def test_a_hand_white_scan_asks_for_its_closing_white(daemon):
    assert daemon.capture(kind="hand")["state"] == "done"
    scan = daemon.wait_state(daemon.submit(white="hand"), "paused")
    assert (scan["pixels_done"], scan["asks_user"], scan["need"]) == (20, True, "closing_white")
    assert daemon.capture(kind="hand")["state"] == "done"  # not needed, but it must do no harm
    daemon.tell(scan["id"], "resume")
    done = daemon.wait_done(scan["id"])
    assert (done["provenance"]["white_mode"], done["need"]) == ("hand", None)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ],
)
def test_another_site_can_neither_read_nor_start(daemon, headers):
    assert daemon.http.get("/scans", headers=headers).status_code == 403
    assert daemon.http.post("/scans", json=SMALL, headers=headers).status_code == 403


def test_the_daemons_own_page_is_let_in(daemon):
    own = {"Origin": daemon.url, "Sec-Fetch-Site": "same-origin"}
    assert daemon.http.post("/scans/estimate", json=SMALL, headers=own).status_code == 200


def test_a_body_past_the_limits_is_refused(daemon):
    def status(content):
        return daemon.http.post(
            "/scans", content=content, headers={"Content-Type": "application/json"}
        ).status_code

    assert status(b" " * 1_000_001) == 413
    assert status(iter([b" " * 100_000] * 11)) == 413
    assert status(b"[" * 100_000) == 400


def test_a_target_of_too_many_pixels_is_refused(daemon):
    answer = daemon.http.post("/white", json={"rows": 300, "cols": 300})
    assert (answer.status_code, "limit of 65536" in answer.text) == (422, True)


def test_openapi_describes_the_verdict_and_the_provenance(daemon):
    models = daemon.http.get("/openapi.json").json()["components"]["schemas"]
    for name in ("Verdict", "Provenance"):
        assert {"$ref": f"#/components/schemas/{name}"} in models["Scan"]["properties"][name.lower()]["anyOf"]


def test_idle_connections_lock_nobody_out_and_time_out(daemon):
    address = daemon.http.base_url.host, daemon.http.base_url.port
    with ExitStack() as opened:
        idle = [opened.enter_context(socket.create_connection(address, timeout=30)) for _ in range(260)]
        idle[-1].sendall(b"GET /hea")
        assert httpx.get(f"{daemon.url}/health", trust_env=False).status_code == 200
        assert [connection.recv(1) for connection in idle] == [b""] * 260
