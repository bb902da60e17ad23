import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

if sys.dont_write_bytecode:
    # Then every process that a test starts would compile SciPy, scikit-learn and pandas again, which takes longer than
    # most tests do. So the tests keep bytecode in a folder of their own, and still write none beside the sources.
    sys.dont_write_bytecode, sys.pycache_prefix = False, str(Path(__file__).parents[1] / ".pytest_cache" / "bytecode")
    os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=sys.pycache_prefix)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # The libraries' millions of objects would otherwise be walked again at every full collection.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RISKCERT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("RISKCERT_DATA does not name a folder of real data")
    return Path(folder).resolve()


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore::riskcert.errors.RevealsRowsWarning")
