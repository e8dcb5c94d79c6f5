"""Accelerometer records, simulated or measured, and the files that they come in."""
