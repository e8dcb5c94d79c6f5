import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from sim.errors import InputError
from trident_jax.features import cache as caching
from trident_jax.features.cache import FeatureCache

ROWS = np.random.default_rng(0).permutation(100)


class Features:
    def __init__(self):
        self.computed = []

    def __call__(self, rows):
        self.computed.extend(rows.tolist())
        return {"wide": np.outer(rows, np.ones(1500, np.float32)).astype(np.float32), "odd": rows % 2 == 1}


def opened(folder, compute=None, **settings):
    return FeatureCache(folder, "toy", settings, 100, compute or Features(), block=16)


def is_right(cache, rows=ROWS):
    read, truth = cache.read(rows), Features()(rows)
    return all(np.array_equal(read[name], truth[name]) and read[name].dtype == truth[name].dtype for name in truth)


@pytest.fixture(params=["in memory", "larger than memory"], autouse=True)
def _size(request, monkeypatch):
    if request.param == "larger than memory":
        monkeypatch.setattr(caching, "MEMORY_BYTES", 0)


def test_rows_are_computed_once_for_each_setting(tmp_path):
    assert is_right(opened(tmp_path).fill())
    again, other = Features(), Features()
    assert is_right(opened(tmp_path, again).fill(), np.array([99, 3, 3, 0])) and not again.computed
    assert is_right(opened(tmp_path, other, bands=2).fill()) and sorted(other.computed) == sorted(ROWS)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("refill", [False, True])
@pytest.mark.parametrize(
    "harm", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9]), flip_a_byte]
)
def test_a_harmed_block_is_made_again_and_never_read_as_zeros(tmp_path, harm, refill):
    harm(opened(tmp_path).fill().folder / "wide" / "c.2.0")
    compute = Features()
    cache = opened(tmp_path, compute)
    assert is_right(cache.fill() if refill else cache)
    assert compute.computed == list(range(32, 48))


@pytest.mark.parametrize("part", ["cache.json", "wide/zarr.json"])
def test_a_harmed_layout_is_made_again_and_its_blocks_are_kept(tmp_path, part):
    (opened(tmp_path).fill().folder / part).write_text("{")
    assert is_right(opened(tmp_path, compute := Features()).fill()) and compute.computed == [0]


def test_the_cache_may_be_deleted_while_in_use(tmp_path):
    cache = opened(tmp_path).fill()
    shutil.rmtree(tmp_path / "features")
    assert is_right(cache) and is_right(opened(tmp_path).fill())


def test_two_writers_share_the_work(tmp_path):
    compute = Features()
    caches = [opened(tmp_path, compute) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert all(map(is_right, pool.map(FeatureCache.fill, caches)))
    assert sorted(row for row in compute.computed if row) == list(range(1, 100))  # row 0 also gave the layout


def test_each_host_starts_on_its_own_share(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "jax", SimpleNamespace(process_index=lambda: 1, process_count=lambda: 2))
    monkeypatch.setattr("trident_jax.hardware.cores", lambda: 1)
    opened(tmp_path, compute := Features()).fill()
    assert [row // 16 for row in compute.computed if row % 16 == 1] == [1, 3, 5, 0, 2, 4, 6]


def test_rows_past_the_disk_budget_are_computed_when_read(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "DISK_BYTES", 250_000)
    cache = opened(tmp_path).fill()
    assert is_right(cache) and is_right(cache, np.array([98, 97]))
    assert sum(path.stat().st_size for path in tmp_path.rglob("c.*")) < 260_000


def test_a_disk_that_is_too_small_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    with pytest.raises(InputError, match="Free some space"):
        opened(tmp_path).fill()
    assert not list(tmp_path.rglob("c.*"))
