import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from scanner.devices import open_rig, simulated_options


@pytest.fixture
def rig_with(tmp_path_factory):
    """Open new simulated rigs, which close when the test ends."""
    with ExitStack() as opened:

        def open_one(config=None, **simulation):
            options = simulated_options(tmp_path_factory.mktemp("rig"), config, **simulation)
            return opened.enter_context(open_rig(options))

        yield open_one


@pytest.fixture
def documented():
    """Return the code blocks of one language in a page of the docs."""

    def blocks(page, language):
        text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
        return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)

    return blocks
