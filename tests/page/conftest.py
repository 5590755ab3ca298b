"""One daemon serves every test. It is behind a token, as it is for a phone."""

import pytest

from testkit.browser import LAPTOP, chromium, visit
from testkit.daemon import Daemon

HOSTILE_NAMES = ['<script>document.title="run"</script><img src=x>', "=1+1", "../x"]


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "rig.toml"
    config.write_text("[service]\nmemory_mb = 2000\n")
    with Daemon(tmp_path_factory.mktemp("data"), "--config", config, token="a-token-for-tests") as running:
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


@pytest.fixture(scope="module")  # Playwright's event loop would be in the way of other tests' own
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_page(browser, daemon):
    """Visit the page, signed in. Every visit checks the console, and that no request leaves the daemon."""

    def opened(scan_id=None, screen=LAPTOP, refusals=()):
        path = f"/?token={daemon.token}" + (f"#scan={scan_id}" if scan_id else "")
        return visit(browser, daemon.url, path, screen, refusals)

    yield opened
    daemon.clear_queue()
