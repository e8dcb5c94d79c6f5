"""Time every command on a small input and on one ten times as large: `python -m experiments.command_speed`."""
