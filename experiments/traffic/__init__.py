"""The truck classification: its accuracy on simulated and measured records, its speed, and a check against R."""
