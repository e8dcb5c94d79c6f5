"""Kill each command, fill its disk, damage what it stored, and start it twice: `python -m experiments.faults`."""
