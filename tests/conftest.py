import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of outside data, which is not part of the project."""
    folder = os.environ.get("TRIDENT_DATA")
    if not folder:
        pytest.skip("set TRIDENT_DATA to the folder of outside data")
    return Path(folder)
