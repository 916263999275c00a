import pytest

from helpers import python


@pytest.mark.slow
def test_kernels_run_where_no_cache_can_be_written():
    code = (
        "import numba.core.caching as c\n"
        "def refuse(self): raise PermissionError\n"
        "c._CacheLocator.ensure_cache_path = refuse\n"
        "import exactgym; print(round(exactgym.solve('dice-race').value, 6))"
    )
    assert python(code).strip() == "0.603061"
