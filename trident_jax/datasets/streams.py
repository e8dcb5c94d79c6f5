"""Counter-based random numbers: each one is a hash of its stream's key and its place in the stream.

A data set is its recipe, so its draws must not change with the batch, the device or a library's version. Neither NumPy
nor JAX promises that of its distributions. The mixers are SplitMix64's and MurmurHash3's finalisers.
"""

from types import ModuleType

import numpy as np
from jaxtyping import ArrayLike, Float, Int, UInt32
from scipy.special import ndtri

Keys = UInt32[np.ndarray, "*batch 2"]


def stream_keys(purpose: str, *numbers: Int[ArrayLike, "..."]) -> Keys:
    """One independent stream for each combination of a `purpose` and the broadcast `numbers`."""
    state = np.zeros(1, np.uint64)
    for part in (*purpose.encode(), *numbers):
        state = (state ^ np.asarray(part).astype(np.uint64)[..., None]) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return np.concatenate([state >> 32, state], axis=-1).astype(np.uint32)


def uniform(keys: Keys, count: int, xp: ModuleType = np) -> Float[np.ndarray, "*batch count"]:
    """Each stream's first `count` numbers, inside (0, 1). With `xp=jax.numpy` the same ones come on a device."""
    bits = xp.arange(count, dtype=np.uint32)
    for key in (keys[..., :1], keys[..., 1:]):
        bits = bits ^ key
        bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
        bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
        bits = bits ^ (bits >> 16)
    return ((bits >> 9).astype(np.int32).astype(np.float64 if xp is np else np.float32) + 0.5) * 2.0**-23


def normal(keys: Keys, count: int) -> Float[np.ndarray, "*batch count"]:
    return ndtri(uniform(keys, count))


def between(limits: tuple[float, float], share: np.ndarray) -> np.ndarray:
    return limits[0] + (limits[1] - limits[0]) * share
