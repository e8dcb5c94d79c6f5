"""The simulated stand-in: its mechanics, its stated noise, and the targets on its held-out trucks."""

import jax
import numpy as np
import pytest

from experiments.traffic.standin import score, sound_set_aside
from sim.assembly import as_designed
from sim.loads import vehicle_loads
from sim.model import build_model
from sim.response import respond
from trident_jax import traffic
from trident_jax.traffic.standin import fleet
from trident_jax.traffic.standin.bridge import girder_shares, standin_bridge, strain_histories
from trident_jax.traffic.trucks import axle_loads


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standin")
    files = traffic.simulate(folder / "data", trucks=1000, seed=11)
    return files, traffic.calibrate(files.wim, files.strain, folder / "site", clusters=4)


def test_the_targets_hold_on_held_out_trucks(calibrated, tmp_path):
    files, site = calibrated
    figures = score(site, traffic.simulate(tmp_path, trucks=400, seed=12, units="si"))
    assert figures["tree_accuracy"] >= 0.9
    assert max(figures["sound_flagged"], sound_set_aside(site, files)) <= 0.05
    assert figures["waveform_error"] <= 0.5 * figures["cluster_mean_error"]
    assert min(figures["gvw_within_5_percent"], figures["gvw_in_interval"]) >= 0.95
    assert figures["side_by_side_flagged"] >= 0.8


def test_the_clusters_have_the_papers_shapes_and_say_that_they_are_simulated(calibrated, command):
    files, site = calibrated
    assert [profile["waveform"] == "bimodal" for profile in site.framework.profiles] == [True, True, False, False]
    assert "simulated trucks" in command("calibrate", files.wim, files.strain, "--out", site.folder, "--clusters", 4)
    assert "Simulated data" in command("simulate", "--out", files.wim.parent, "--trucks", 1000, "--seed", 11)


def test_the_noise_is_as_stated():
    rng = np.random.default_rng(0)
    trucks = fleet.put_on_road(rng, fleet.draw_trucks(rng, 20_000))
    read, passages = fleet.weigh_in_motion(rng, trucks), fleet.drive(rng, trucks, fleet.BOUNCE)
    assert (read["gvw"] / trucks["gvw"]).std() == pytest.approx(0.035, rel=0.03)
    assert (axle_loads(read)[:, :5] / axle_loads(trucks)[:, :5]).std() == pytest.approx(0.08, rel=0.03)
    assert (passages.amplitude[:, None] * np.sin(passages.phase)).sum(axis=-1).std() == pytest.approx(0.05, rel=0.03)
    assert passages.centre[trucks["lane"] == "1"].std() == pytest.approx(0.25, rel=0.03)


def test_the_shortcut_gives_the_whole_models_strain():
    rng = np.random.default_rng(0)
    passages = fleet.drive(rng, fleet.put_on_road(rng, fleet.draw_trucks(rng, 1)), bounce=0)
    truck, model = passages.take(0), build_model(standin_bridge())
    travelled = truck.speed * (np.arange(1002) / 200 - truck.arrival)
    with jax.enable_x64(True):
        loads = sum(
            vehicle_loads(model.lanes, girder, 1e3 * share * truck.loads, truck.offsets, travelled - 1.5011 * girder)
            for girder, share in enumerate(girder_shares(passages.centre)[0])
        )
        whole = 1e6 * np.asarray(respond(model, as_designed(model), loads, 1 / 200).strains)[::2]
    assert np.abs(strain_histories(passages)[0] - whole).max() < 0.015 * whole.max()
