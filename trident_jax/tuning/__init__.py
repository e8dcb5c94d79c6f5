"""Bayesian search over the training settings of either network, on Ray Tune."""
