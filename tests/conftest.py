import os
import shutil
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

# Set before JAX is imported: tests neither read nor fill the user's cache, and see one device unless they ask for more.
_CACHE = tempfile.TemporaryDirectory(prefix="trident-tests-", ignore_cleanup_errors=True)
os.environ["XDG_CACHE_HOME"] = _CACHE.name
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "1")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of outside data, which is not part of the project."""
    folder = os.environ.get("TRIDENT_DATA")
    if not folder:
        pytest.skip("set TRIDENT_DATA to the folder of outside data")
    return Path(folder)


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not executable:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)
