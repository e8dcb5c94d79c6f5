"""The devices that training maps over."""

import os
from contextlib import suppress

import jax

from trident_jax.hardware import cores, use_hardware

# Cores work faster on their own halves of a batch than together on each operation. But every device repeats the
# optimiser's update, so further cores are left to XLA's threads.
_CPU_DEVICES = 2


def use_devices(gpu: bool = False, tpu: bool = False) -> None:
    """`use_hardware`, with the CPU split into two devices unless the user has given JAX a number."""
    flagged = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and not flagged:
        with suppress(RuntimeError):  # JAX has started already, and its devices stand
            jax.config.update("jax_num_cpu_devices", min(_CPU_DEVICES, cores()))
    use_hardware(gpu=gpu, tpu=tpu)
