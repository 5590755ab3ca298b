"""The daemon's start, its death, and what the next one does."""

import os
import time

import pytest

from firmware_sim.controls import Controls
from scanner.cli.main import run
from scanner.devices import RigOptions
from scanner.models import load_config
from scanner.service import own_rig
from testkit.daemon import SMALL, Daemon, is_alive, until


def test_after_sigterm_and_an_outage_of_unknown_meaning_the_queue_waits(tmp_path):
    with Daemon(tmp_path, "--realtime") as daemon:
        daemon.without_restoration()
        first, second = daemon.submit(rows=20, cols=20), daemon.submit()
        for stopped_s in (601, -3600):  # ten minutes, and a clock that was set back
            daemon.wait_state(first, "running")
            children = daemon.process.children()
            assert daemon.stop() == 0
            until(lambda children=children: not any(map(is_alive, children)))
            os.utime(tmp_path / "alive", (time.time() - stopped_s,) * 2)
            daemon.start().without_restoration()
            holder, held = map(daemon.scan, (first, second))
            assert (holder["state"], held["state"], held["held_by"]) == ("paused", "paused", first)
            assert "10 minutes" in holder["message"]
            assert "shut down" in holder["interruptions"][-1]
            assert daemon.health()["waiting"] == first
            daemon.tell(first, "resume").raise_for_status()


def test_the_daemon_names_a_missing_device_and_takes_its_scheduled_white_once_it_is_there(tmp_path):
    (tmp_path / "rig.toml").write_text("[light]\nwhite_every_s = 600\n")
    controls = Controls(tmp_path)
    controls.change(spectrometer_plugged=False)
    with Daemon(tmp_path, "--config", tmp_path / "rig.toml") as daemon:
        daemon.without_restoration()
        until(lambda: daemon.health()["status"] == "degraded")
        assert "spectrometer" in daemon.health()["devices"]["message"]
        controls.change(spectrometer_plugged=True)
        assert until(lambda: daemon.health()["last_white"])["kind"] == "panel"
        assert daemon.http.get("/white").json()[0]["scheduled"]


def test_a_token_guards_everything_and_a_scan_must_fit_the_disk(tmp_path):
    token = "a-token-of-some-length"
    (tmp_path / "rig.toml").write_text(f"[service]\ntoken = '{token}'\nkeep_free_mb = 1_000_000_000\n")
    with Daemon(tmp_path, "--config", tmp_path / "rig.toml") as daemon:
        daemon.without_restoration()
        for path in ("/health", "/scans", "/openapi.json", "/?token=wrong", "/docs", "/static/main.js"):
            assert daemon.http.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
        refusal = daemon.http.post("/scans", json=SMALL, headers={"Authorization": f"Bearer {token}"})
        assert refusal.status_code == 422
        assert "to spare" in refusal.json()["detail"]

        assert daemon.http.get(f"/?token={token}").status_code == 303
        assert daemon.http.get("/?token=an-older-one").status_code == 303  # it must leave the address too
        assert daemon.http.get("/scans").json() == []
        assert daemon.http.get("/scans", headers={"Origin": "http://other.example"}).status_code == 403
        assert token not in daemon.log()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--port 0 --data-dir {used}", "Another hsscan daemon"),
        ("--port {port} --data-dir {free}", "already in use"),
        ("--host 0.0.0.0 --port {port} --data-dir {free}", "needs a token"),
        ("--token short --port {port} --data-dir {free}", "at least 12"),
        ("--port 70000 --data-dir {free}", "65535"),
        ("--scene {free}/no.npz --port {port} --data-dir {free}", "no.npz"),
    ],
)
def test_a_daemon_that_must_not_start_is_refused(daemon, tmp_path, capsys, arguments, words):
    places = {"used": daemon.data_dir, "free": tmp_path, "port": daemon.url.rpartition(":")[2]}
    assert run(["serve", "--simulate", *(each.format(**places) for each in arguments.split())]) == 2
    assert words in capsys.readouterr().err
    assert daemon.health()["status"] == "ok"


def test_one_rig_has_one_owner(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    config = tmp_path / "rig.toml"
    config.write_text(f"[motors]\nport = '{tmp_path / 'no-port'}'\n")
    with own_rig(RigOptions(load_config(config), tmp_path / "first")):
        assert (
            run(["serve", "--config", str(config), "--port", "0", "--data-dir", str(tmp_path / "second")])
            == 2
        )
    assert "driving the rig" in capsys.readouterr().err
