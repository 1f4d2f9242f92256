import os
from pathlib import Path

import pytest

# Tests run side by side, and their models are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def private_config_home(tmp_path_factory):
    """Tests never read or make the user's own secret key."""
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("config"))


@pytest.fixture(scope="session")
def data_dir():
    """The real data sets: FEDASSAY_TEST_DATA, or else `shared/data` beside the checkout."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("FEDASSAY_TEST_DATA", beside))
    if not folder.is_dir():
        pytest.skip("needs the real data sets; set FEDASSAY_TEST_DATA to their folder")
    return folder
