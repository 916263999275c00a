"""Draws from the system's entropy are noticed, but for those that an import makes."""

import importlib
import sys

import pytest

WATCHING = """
import os
from exactgym.core.randomness import watching_entropy

noticed = []
with watching_entropy(lambda: noticed.append(True)):
    import draws_on_import
    during_import = len(noticed)
    os.urandom(1)
"""


@pytest.fixture
def modules(tmp_path, monkeypatch):
    (tmp_path / "draws_on_import.py").write_text("import os\nos.urandom(1)")
    (tmp_path / "watches_on_import.py").write_text(WATCHING)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("draws_on_import", "watches_on_import"):
        sys.modules.pop(name, None)


def test_a_watch_that_begins_in_an_import_ignores_only_later_imports(modules):
    module = importlib.import_module("watches_on_import")
    assert (module.during_import, len(module.noticed)) == (0, 1)
