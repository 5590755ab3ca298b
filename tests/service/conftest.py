"""Starting a daemon loads torch, so the tests share two."""

import pytest

from testkit.daemon import Daemon


def _shared(tmp_path_factory, *arguments):
    folder = tmp_path_factory.mktemp("daemon")
    (folder / "rig.toml").write_text("[service]\nwatchdog_s = 4\nmax_queue = 5\n")
    return Daemon(folder / "data", "--config", folder / "rig.toml", *arguments)


def _left_idle(daemon):
    yield daemon
    daemon.clear_queue()
    daemon.return_to_default_crop()


@pytest.fixture(scope="package")
def fast_daemon(tmp_path_factory):
    with _shared(tmp_path_factory) as daemon:
        yield daemon


@pytest.fixture(scope="package")
def realtime_daemon(tmp_path_factory):
    with _shared(tmp_path_factory, "--realtime") as daemon:
        yield daemon


@pytest.fixture
def daemon(fast_daemon):
    yield from _left_idle(fast_daemon)


@pytest.fixture
def slow(realtime_daemon):
    """A daemon whose scans last long enough to be interrupted."""
    yield from _left_idle(realtime_daemon)
