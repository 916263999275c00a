import gc
import os

# Test workers already fill the cores, where torch's threads would spin waiting for each other.
# Importing quantecon starts Numba's thread pool, which gives torch its own number of threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("NUMBA_NUM_THREADS", "1")
os.environ.setdefault("EXACTGYM_COMPILE", "always")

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
