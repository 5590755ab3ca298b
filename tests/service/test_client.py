import json
import socket

import numpy as np
import pytest

from hscube.errors import HsscanError, InputError
from scanner.cli.main import run
from scanner.client import Client, Unreachable
from testkit.daemon import SMALL


def test_five_lines_give_a_dataset(daemon, monkeypatch, capsys):
    monkeypatch.setenv("HSSCAN_URL", daemon.url)
    with Client() as client:
        scan = client.start(rows=6, cols=8, exposures_ms=np.array([10]), plot="A1")
        client.wait(scan)
        cube = client.dataset(scan)
        assert client.dataset(scan, "measured").reflectance.shape == cube.reflectance.shape
        done = client.scan(scan)
    assert (done.verdict.good, done.provenance.mode) == (True, "sweep")
    assert (cube.attrs["plot"], cube.attrs["scan_id"]) == ("A1", scan.id)
    assert cube.reflectance.dims == ("row", "col", "wavelength")
    assert 0.1 < cube.reflectance.sel(wavelength=800, method="nearest").mean() < 0.7
    assert "48/48" in capsys.readouterr().err


def test_refusals_and_unfinished_scans_raise_with_the_daemons_words(slow, tmp_path):
    with Client(slow.url) as client:
        with pytest.raises(InputError, match="rows"):
            client.start(rows=0)
        with pytest.raises(InputError, match="no scan"):
            client.scan("a?b")
        scan = client.cancel(client.start(**SMALL))
        with pytest.raises(HsscanError, match="cancelled"):
            client.wait(scan, progress=False)
        with pytest.raises(InputError, match="no such file"):
            client.download(scan, "restored.h5", tmp_path / "cube.h5")
        assert not list(tmp_path.iterdir())
        assert client.annotate(scan, crop="okra").crop == "okra"
        client.delete(scan)
        assert client.scans("okra") == []


def test_a_daemon_that_is_not_there_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with Client(url) as client, pytest.raises(Unreachable, match=url):
            client.health()


def test_the_commands_list_pause_resume_cancel_and_watch(slow, capsys):
    def hsscan(*arguments, status=0):
        assert run([*arguments, "--url", slow.url]) == status
        return "".join(capsys.readouterr())

    long = slow.submit(rows=20, cols=20, name="lentil \x1b[2J")
    short = slow.submit(name="lentil", plot="L2\x1b[2J")
    slow.wait_state(long, "running")
    assert f"scan {long} is running" in hsscan("pause", short)
    hsscan("resume", short)
    assert f"Next: scan {short} of plot L2 [2J waits for a resume." in hsscan("cancel", "--hold-queue")
    assert "cancelled" in hsscan("watch", long, status=1)
    assert "cannot be resumed" in hsscan("resume", long, status=2)
    assert short in hsscan("resume")
    assert "The scan is good." in hsscan("watch", short)

    table = hsscan("list", "lentil")
    assert [line.split()[:2] for line in table.splitlines()[1:]] == [[short, "done"], [long, "cancelled"]]
    assert "\x1b" not in table
    assert json.loads(hsscan("list", "lentil", "--state", "done", "--json"))["id"] == short
