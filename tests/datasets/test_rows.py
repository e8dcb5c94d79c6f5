import errno
import resource

import numpy as np
import pytest

from trident_jax.datasets.rows import DamagedRows, Rows


def test_a_failed_write_names_its_cause_and_leaves_nothing_that_reads_as_whole(tmp_path):
    values = {"a": np.zeros((4, 1_000_000), np.float32)}
    rows = Rows.create(tmp_path, 4, 4, values)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8_000_000, limits[1]))  # as a disk that fills
    try:
        with pytest.raises(OSError) as failure:
            rows.write(0, values)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (failure.value.errno, failure.value.filename) == (errno.EFBIG, str(tmp_path))
    assert not rows.has(0)
    with pytest.raises(DamagedRows):
        rows.read()
    rows.write(0, values)
    assert rows.has(0) and np.array_equal(rows.read()["a"], values["a"])
