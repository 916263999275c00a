import gc
import os

# Test workers already fill the cores, where torch's threads would spin waiting for each other.
# Importing quantecon starts Numba's thread pool, which gives torch its own number of threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("NUMBA_NUM_THREADS", "1")
os.environ.setdefault("EXACTGYM_COMPILE", "always")
# No test, and no process that one starts, may use the real cache of captures.
os.environ["EXACTGYM_CAPTURE_CACHE"] = "off"

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

gc.set_threshold(20_000)


def pytest_collection_finish():
    """Spare the garbage collector its walks through all that has been imported."""
    gc.freeze()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """A user's settings, in this process and those that it starts, with nothing compiled yet."""
    from exactgym.core.kernel_cache import folders

    monkeypatch.delenv("EXACTGYM_COMPILE")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    folders.cache_clear()
    yield tmp_path / "cache" / "exactgym"
    folders.cache_clear()


@pytest.fixture
def capture_folder(tmp_path, monkeypatch):
    """A cache of captures that is on and empty, in this process and those that it starts."""
    monkeypatch.delenv("EXACTGYM_CAPTURE_CACHE")
    monkeypatch.delenv("EXACTGYM_CAPTURE_CACHE_GB", raising=False)
    monkeypatch.setenv("EXACTGYM_CAPTURE_CACHE_DIR", str(tmp_path / "stored"))
    return tmp_path / "stored" / "captures"
