"""Strain records become crossings: zeroed, aligned on one grid, and reduced to a few figures each."""
