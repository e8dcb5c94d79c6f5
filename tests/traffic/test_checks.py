"""Fatigue and the federal limits, against published values and the `rainflow` package."""

import numpy as np
import pytest
import rainflow

from sim.errors import InputError
from trident_jax.traffic import Detail
from trident_jax.traffic.checks.bridge_formula import formula_ratio
from trident_jax.traffic.checks.fatigue import largest_ranges
from trident_jax.traffic.units import FOOT, KIP


@pytest.mark.parametrize("digits", [0, 6])  # whole numbers make ties and flat stretches
def test_ranges_are_those_of_the_rainflow_package(digits):
    rng = np.random.default_rng(digits)
    histories = (rng.normal(0, 3, (200, 60)).cumsum(axis=1) * np.hanning(60)).round(digits)
    for history, ranges in zip(histories, largest_ranges(histories), strict=True):
        closed = np.r_[np.roll(history, -history.argmax()), history.max()]
        counted = [size for size, count in rainflow.count_cycles(closed) for _ in range(round(count))]
        expected = sorted((size for size in counted if size > 0.03 * np.ptp(history)), reverse=True)[:8]
        assert ranges[ranges > 0] == pytest.approx(expected, rel=1e-6)


def test_the_curve_passes_through_the_eurocodes_points():
    # EN 1993-1-9: the fatigue limit is 0.737 of the category, and the cut-off 0.549 of that.
    stresses = np.array([[180], [90], [90 * 0.737], [90 * 0.737 * 0.549]])
    lives = 1 / Detail(90, 210).damage(stresses / 0.210)
    assert lives == pytest.approx([2e6 / 8, 2e6, 5e6, 1e8], rel=3e-3)
    with pytest.raises(InputError, match="in GPa"):
        Detail(modulus=200e9)


@pytest.mark.parametrize(
    ("kips", "feet", "ratio"),
    [
        ([12, 17, 17, 17, 17], [0, 15, 19, 47, 51], 1.0),  # the classic legal semi, by the exception for two tandems
        ([12, 17, 17, 17, 17], [0, 17, 21, 47, 51], 68 / 64.5),  # four axles in 34 ft may carry 64,500 lb
        ([12, 17, 17], [0, 10, 14], 1.0),  # the tandem's limit; three axles in 14 ft may carry 46,500 lb
        ([16, 16, 16], [0, 10, 14], 48 / 46.5),
        ([10, 22, 0], [0, 20, 20], 1.1),
        ([15] * 6, [0, 15, 30, 45, 60, 75], 90 / 80),
    ],
)
def test_the_federal_limits(kips, feet, ratio):
    assert formula_ratio(np.array([kips]) * KIP, np.array([feet]) * FOOT) == pytest.approx([ratio])
