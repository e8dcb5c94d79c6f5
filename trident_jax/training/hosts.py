"""Decisions and files that belong to the first host, shared with the others."""

import pickle
from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all

from sim.errors import InputError

Result = TypeVar("Result")


def on_first_host(action: Callable[[], Result]) -> Result:
    """Run `action` on the first host alone. Every host returns its result or raises its error, so none waits."""
    if jax.process_count() == 1:
        return action()
    message = b""
    if jax.process_index() == 0:
        try:
            message = pickle.dumps((action(), None))
        except (InputError, OSError) as error:
            message = pickle.dumps((None, error))
    room = 1 << int(broadcast_one_to_all(np.int32(len(message)))).bit_length()  # few sizes, so few compilations
    received = broadcast_one_to_all(np.frombuffer(message.ljust(room), np.uint8))
    result, failure = pickle.loads(received.astype(np.uint8).tobytes())
    if failure:
        raise failure
    return result
