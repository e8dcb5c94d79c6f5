"""Simulated data sets: the recipe, its random draws, the records that they give, and their storage."""
