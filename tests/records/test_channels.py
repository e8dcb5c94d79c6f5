import pytest

from sim.bridge import Bridge
from sim.errors import InputError
from trident_jax.mechanics.files import REFERENCE_TRUSS
from trident_jax.records.channels import ChannelMap, wire_up

BRIDGE, G = Bridge.read(REFERENCE_TRUSS), 9.80665


def wired(columns, units=None, channel_map=None):
    wires = wire_up("log", columns, units or [""] * len(columns), BRIDGE, channel_map or ChannelMap())
    return {name: wire.scale for name, wire in wires.items()}


@pytest.mark.parametrize(
    ("column", "unit", "scale"),
    [
        ("TR3.z", "", 1),
        ("tr3.Z", "G", G),
        ("TR3_z", "mg", G / 1000),
        ("TR3.z_g", "", G),
        ("TR3/z", "m/s²", 1),
        ("TR3.z", "m/s^2", 1),
        ("TR3.z", "m/s/s", 1),
        ("TR3.z mm/s2", "", 1e-3),
    ],
)
def test_names_and_units(column, unit, scale):
    assert wired([column, "TR3.uz", "battery"], [unit, "m", "V"]) == {"TR3.z": pytest.approx(scale)}


def test_a_map_gives_node_direction_sign_and_unit(tmp_path):
    (tmp_path / "map.toml").write_text("""
        unit = "g"
        ignore = ["TR5.z"]
        [channels]
        ch1 = "-TR3.z"
        ch2 = { node = "TR4", direction = "y", unit = "mV", sensitivity = 2.0 }
        TR1.y = "TR1.x"
    """)
    found = wired(["ch1", "CH2", "TR1.y", "TR5.z", "TR6.z"], channel_map=ChannelMap.read(tmp_path / "map.toml"))
    assert found == pytest.approx({"TR3.z": -G, "TR4.y": G / 2000, "TR1.x": G, "TR6.z": G})


@pytest.mark.parametrize(
    ("columns", "units", "message"),
    [
        (["TR3.z", "tr3.z"], None, "TR3.z is given twice"),
        (["TR3.z", "TR33.z"], None, "'TR33.z' is not on the run's bridge.*did you mean 'TR3'"),
        (["TR3.z"], ["V"], "'V', which is not an acceleration"),
        (["TR3.z"], ["mm/s"], "not an acceleration"),
        (["w01", "w02"], None, "w01, w02.*--channels"),
    ],
)
def test_a_record_that_does_not_fit_is_refused_by_name(columns, units, message):
    with pytest.raises(InputError, match=message):
        wired(columns, units)
