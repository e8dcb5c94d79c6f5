"""`worker.py DATASET KILL RUN...` trains each RUN in a process of its own devices, for test_training.py.

It kills itself just before it records its KILLth checkpoint (0: never), and prints the most rows that it read at once.
"""

import itertools
import os
import signal
import sys

from trident_jax.devices import use_hardware
from trident_jax.networks.paper import PaperDesign
from trident_jax.training import batches, trainer
from trident_jax.training.train import train

# 20 steps an epoch, with a short last batch. Six rows leave one of four devices nothing but padding.
SETTINGS = {"model": PaperDesign(hidden=3, widths=(6,), products="float32"), "batch": 6, "epochs": 2, "decay_steps": 15}

if __name__ == "__main__":
    use_hardware()
    dataset, kill, *runs = sys.argv[1:]
    checkpoints, write_json, read_batch, shares = itertools.count(1), trainer.write_json, batches.read_batch, set()

    def write_or_die(*arguments):
        if next(checkpoints) == int(kill):
            os.kill(os.getpid(), signal.SIGKILL)
        write_json(*arguments)

    def counted(*arguments):
        batch = read_batch(*arguments)
        shares.add(batch.inputs["mel"].shape[:2])
        return batch

    trainer.write_json, batches.read_batch = write_or_die, counted
    for run in runs:
        train(dataset, run, checkpoint_seconds=0, **SETTINGS)
    print(*shares)
