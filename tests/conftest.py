"""Keep the suite cheap. The settings in the environment reach every process that a test starts."""

import gc
import os

import pytest

# The tests run side by side on small arrays, where extra threads only spin.
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")
# Each of some two hundred processes would otherwise compile the project again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Let glibc reuse freed arrays' memory, and not hand it back only to fault it in again.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))
gc.set_threshold(50_000)

_GROUPS = {"realtime_daemon": "slow", "fast_daemon": "fast", "field_daemon": "page", "daemon": "page"}
_LONG_FOLDERS = ("service", "page", "released")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Start the long tests first, so that no process is left to finish one alone.

    Send the tests of a shared daemon to one process, so that it is started only once.
    """
    items.sort(key=lambda item: item.path.parent.name not in _LONG_FOLDERS)
    for item in items:
        if groups := [group for fixture, group in _GROUPS.items() if fixture in item.fixturenames]:
            item.add_marker(pytest.mark.xdist_group(groups[0]))
