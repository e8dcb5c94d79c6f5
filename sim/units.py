"""Units other than SI, in SI."""

GRAVITY = 9.80665  # m/s²
MPH = 0.44704  # m/s
