"""Entry points that reproduce the papers' tables and the benchmarks: `python -m experiments.NAME`."""
