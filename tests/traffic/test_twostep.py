"""The paper's two steps."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score

from trident_jax import traffic
from trident_jax.traffic.trucks import with_axles
from trident_jax.traffic.twostep.clusters import partitions
from trident_jax.traffic.twostep.tree import fit_tree
from trident_jax.traffic.units import Units


def test_the_criterion_is_scikit_learns_and_the_clusters_as_good():
    rng, time = np.random.default_rng(0), np.linspace(-2, 2, 90)
    heights, widths = (
        rng.choice([20, 50, 90], (2600, 1)) + rng.normal(0, 6, (2600, 1)),
        rng.uniform(0.4, 0.7, (2600, 1)),
    )
    waveforms = (heights * np.exp(-((time / widths) ** 2)) + rng.normal(0, 1, (2600, 90))).astype(np.float32)
    for k, found in partitions(waveforms, waveforms.max(axis=1), [2, 3, 5]).items():
        assert found.criterion == pytest.approx(calinski_harabasz_score(waveforms, found.labels), rel=1e-3)
        assert found.criterion > 0.995 * calinski_harabasz_score(
            waveforms, KMeans(k, n_init=5, random_state=0).fit_predict(waveforms)
        )
        assert (np.diff(found.centres.max(axis=1)) > 0).all()


def test_three_kinds_of_truck_give_three_clusters_lettered_by_peak(simple):
    ledger = simple.site.ledger()
    assert ledger.groupby("truck_type")["cluster"].agg(set).to_dict() == {"van": {"A"}, "semi": {"B"}, "tipper": {"C"}}
    profiles = simple.site.framework.profiles
    assert [profile["truck_types"] for profile in profiles] == [{"van": 1}, {"semi": 1}, {"tipper": 1}]
    assert profiles[2]["spacings_m"] == pytest.approx([2.0, 2.8, 1.4, 1.4], rel=0.03)


def test_pruning_recovers_a_planted_rule_from_noisy_labels():
    rng = np.random.default_rng(0)
    trucks = pd.DataFrame(
        {"gvw": rng.uniform(100, 500, 1500), "length": 15.0, "speed": rng.uniform(20, 30, 1500), "lane": "1"}
    )
    trucks = with_axles(trucks, rng.uniform(40, 90, (1500, 2)), rng.uniform(2, 10, (1500, 1)))
    labels = np.where(trucks["gvw"] <= 250, 0, np.where(trucks["spacing_1_2"] > 6, 1, 2))
    tree = fit_tree(trucks, np.where(rng.random(1500) < 0.09, rng.integers(0, 3, 1500), labels), 3)
    assert [(node.feature, node.threshold) for _, node in tree.root.splits()] == [
        ("gvw", pytest.approx(250, abs=2)),
        ("spacing_1_2", pytest.approx(6, abs=0.05)),
    ]
    assert tree.accuracy == pytest.approx(0.94, abs=0.02)  # two thirds of the 9% are wrong
    assert tree.root.rules(Units("kip", "ft", "mph"))[0].startswith("If gross weight ≤ 56.")


def test_two_shapes_cannot_make_four_clusters(tmp_path, span, command):
    two = span.trucks(2)
    wim, strain = span.write(tmp_path, two)
    copies = pd.concat([two.assign(id=two["id"] + f"-{copy}") for copy in range(10)])
    copies.to_csv(wim, index=False)
    for name in copies["id"]:
        (strain / f"{name}.csv").write_bytes((strain / f"{name[:4]}.csv").read_bytes())
    assert "only 2 distinct" in command("calibrate", wim, strain, "--out", tmp_path / "site", "--clusters", 4)
    assert list(
        command("calibrate", wim, strain, "--out", tmp_path / "site", "--clusters", 2, "--json")["clusters"]
    ) == ["A", "B"]


def test_either_unit_system_gives_the_same_clusters(tmp_path, simple):
    table = simple.trucks.copy()
    for metric, (customary, size) in {
        "_kN": ("_lb", 0.0044482216),
        "_m": ("_ft", 0.3048),
        "_kmh": ("_mph", 1.609344),
    }.items():
        for name in table.filter(regex=f"{metric}$"):
            table[name.removesuffix(metric) + customary] = (table.pop(name) / size).round(2)
    table.to_csv(tmp_path / "us.csv", index=False)
    site = traffic.calibrate(tmp_path / "us.csv", simple.strain, tmp_path / "site", clusters=3)
    assert site.ledger()["cluster"].tolist() == simple.site.ledger()["cluster"].tolist()
    metric, customary = traffic.waveform(simple.site, simple.wim), traffic.waveform(site, tmp_path / "us.csv")
    assert [row["cluster"] for row in customary] == [row["cluster"] for row in metric] == list("ABC" * 20)
    assert [row["peak_microstrain"] for row in customary] == pytest.approx(
        [row["peak_microstrain"] for row in metric], rel=1e-3
    )
