"""Fitting a bridge's model to the spectra of its records, with the loads unknown."""
