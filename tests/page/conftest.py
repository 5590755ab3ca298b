import pytest

from testkit.browser import chromium
from testkit.daemon import Daemon

HOSTILE_NAMES = ['<script>document.title="run"</script><img src=x>', "=1+1", "../x"]


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "rig.toml"
    config.write_text("[service]\nmemory_mb = 2000\n")
    with Daemon(tmp_path_factory.mktemp("data"), "--config", config) as running:
        yield running


@pytest.fixture(scope="session")
def crop_scan(daemon):
    """A finished scan that no test changes."""
    return daemon.wait_done(daemon.submit(rows=15, cols=20, exposures_ms=[10, 50], name="Beet", plot="A7"))[
        "id"
    ]


@pytest.fixture(scope="session")
def hostile_scans(daemon):
    return [daemon.wait_done(daemon.submit(name=name, plot=name, notes=name)) for name in HOSTILE_NAMES]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched
