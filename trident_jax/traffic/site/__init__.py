"""A calibrated site: how it is made and stored, and what it answers."""
