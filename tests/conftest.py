import os
from pathlib import Path

import pytest
from hypothesis import settings

# No deadline, since a kernel's first call compiles it.
settings.register_profile("wych", deadline=None, derandomize=True, max_examples=30, database=None)
settings.load_profile("wych")


def need(available, reason):
    """Skip a test whose outside need is absent, except in CI, where that is a failure."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def outside():
    """The folder that holds the public streams in `data/` and the authors' files in `raw/`."""
    folder = os.environ.get("WYCH_DATA", "")
    need(folder and Path(folder, "data").is_dir(), "WYCH_DATA does not name a folder with data/ and raw/")
    return Path(folder)


@pytest.fixture
def small_reservoir(monkeypatch):
    """Have the default model reach the bound on its memory within some thousands of rows."""
    from wych.models.default.presets import PRESETS

    monkeypatch.setitem(PRESETS, "default", PRESETS["default"]._replace(stored_rows=6000))


@pytest.fixture
def early_trees(monkeypatch):
    """Have the default model's costly experts start on short streams."""
    from wych.models.default.experts import EXPERTS

    for kind in EXPERTS:
        monkeypatch.setattr(kind, "usual_first_labels", 0)
