import re
from dataclasses import replace

import librosa
import numpy as np
import pytest

from sim.errors import InputError
from trident_jax.datasets.recipe import make_recipe
from trident_jax.features.grid import grid_of
from trident_jax.features.mel import MelSettings, mel_features
from trident_jax.records.record import Record


@pytest.fixture(scope="module")
def recipe():
    return make_recipe()


@pytest.fixture(scope="module")
def record(recipe):
    channels = recipe.model.accelerometers.names
    return Record("a.csv", channels, np.random.default_rng(0).normal(0, 0.01, (3500, len(channels))), 1000)


@pytest.mark.parametrize(("samples", "rate"), [(3500, 1000), (2000, 200), (9000, 4096)])
def test_filter_banks_equal_librosas(samples, rate):
    values = (
        np.random.default_rng(1).normal(size=(samples, 2)).cumsum(axis=0) * 0.01 + np.sin(np.arange(samples))[:, None]
    )
    values -= values.mean(axis=0)
    bank = MelSettings().bank(samples, rate)
    power = librosa.feature.melspectrogram(
        y=values.T, sr=rate, n_fft=bank.window, hop_length=bank.hop, center=False, n_mels=16, norm=1
    )
    density = power * 2 / (rate * 3 / 8 * bank.window)  # a Hann window's squares average 3/8
    assert np.asarray(bank(values)) == pytest.approx(np.log(density + 1e-10).transpose(0, 2, 1), abs=1e-3)


def test_default_sizes():
    bank = MelSettings().bank(3500, 1000)
    assert (bank.window, bank.hop, bank.frames, bank.filters) == (512, 200, 15, 16)
    for samples, rate in [(128, 20), (350, 100), (1792, 512), (30_000, 1000), (70_000, 20_000)]:
        bank = MelSettings().bank(samples, rate)
        assert 15 <= bank.frames <= 17
        assert (bank.frames - 1) * bank.hop + bank.window > 0.94 * samples


def test_empty_filters_are_refused_with_a_count_that_works():
    with pytest.raises(InputError, match="would be empty") as refusal:
        MelSettings(window=32, filters=40).bank(1000, 100)
    count = int(re.search(r"Use (\d+) filters", str(refusal.value))[1])
    bank = MelSettings(window=32, filters=count).bank(1000, 100)
    assert np.asarray(bank(np.random.default_rng(0).normal(size=(1000, 1)))).min() > np.log(1e-9)


def test_a_top_frequency_above_half_the_rate_is_refused():
    with pytest.raises(InputError, match="nothing above 50 Hz"):
        MelSettings(fmax=80).bank(1000, 100)


def test_a_channel_lands_in_its_nodes_cell_whatever_the_column_order_or_offset(recipe, record):
    values = record.values.copy()
    values[:, record.channels.index("TR3.z")] += np.sin(2 * np.pi * 88 * np.arange(3500) / 1000)
    shuffled = replace(record, channels=record.channels[::-1], values=values[:, ::-1] + 9.81)
    plain, other = mel_features(recipe, [replace(record, values=values), shuffled], MelSettings())
    assert other == pytest.approx(plain, abs=0.02)
    x, y, z, axis, _, band = np.unravel_index(plain.argmax(), plain.shape)
    assert (x, y, z, axis, band) == (3, 0, 1, 2, 2)  # filters peak every 500/17 Hz
    assert np.exp(plain[4]).mean() == pytest.approx(0.01**2 / 500, rel=0.05)
    sensors = recipe.model.accelerometers
    node, axis = np.divmod(sensors.dofs[sensors.restrained, 0], 6)
    assert plain[(*grid_of(recipe.model).cells[node].T, axis)] == pytest.approx(np.log(1e-10), abs=0.02)


def test_a_record_that_does_not_fit_is_refused(recipe, record):
    misfits = {
        "sampled at 500 Hz": replace(record, rate=500),
        "lasts 3 s": replace(record, values=record.values[:3000]),
        "TL8.z first": replace(record, channels=record.channels[:-1], values=record.values[:, :-1]),
    }
    for message, misfit in misfits.items():
        with pytest.raises(InputError, match=f"a.csv.*{message}"):
            mel_features(recipe, [misfit], MelSettings())
