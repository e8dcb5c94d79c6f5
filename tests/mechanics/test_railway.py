from experiments.railway import DEFLECTION, compare, measured, railway_bridge, train_passage
from trident_jax.mechanics.histories import respond


def test_the_measured_railway_truss(shared_data):
    folder = shared_data / "rdso"
    peaks = compare(respond(railway_bridge(folder), train_passage(folder)), measured(folder))
    assert abs(peaks.pop(DEFLECTION)["error"]) < 0.05
    assert len(peaks) == 8 and max(abs(peak["error"]) for peak in peaks.values()) < 0.18
