import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from activeimg.optics.camera import Camera
from activeimg.optics.levels import drive_levels, quantise

FINE = Camera(read_noise=0.0, full_well=2000, bit_depth=16, offset=1000)


def readings(camera, photons, quick):
    # One frame, as the quick draw is independent only within a frame
    expected = torch.full((1, 200_000), float(photons))
    return camera.expose(expected, torch.Generator().manual_seed(0), quick)


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("photons", [0, 0.05, 1, 300])
def test_noise_has_the_variance_of_shot_and_read_noise(photons, quick):
    counts = readings(replace(FINE, read_noise=1.5), photons, quick)
    assert counts.mean() == pytest.approx(photons, abs=0.01 + 0.01 * photons**0.5)
    assert counts.var() == pytest.approx(photons + 1.5**2, rel=0.02)


@pytest.mark.parametrize("quick", [False, True])
def test_dim_pixels_get_no_photon_as_often_as_poisson_says(quick):
    assert (readings(FINE, 0.3, quick) == 0).float().mean() == pytest.approx(
        math.exp(-0.3), abs=0.006
    )


def test_scores_count_whole_photons():
    counts = readings(FINE, 2.5, quick=False)
    assert (counts - counts.round()).abs().max() <= FINE.electrons_per_count / 2 + 1e-5


def test_a_reading_is_rounded_to_counts_and_saturates():
    camera = Camera(read_noise=0, full_well=100, bit_depth=4, offset=5, noise=False)
    photons = torch.tensor([[0, 14, 16, 99, 5000.0]], requires_grad=True)
    reading = camera.expose(photons)
    reading.sum().backward()
    assert reading.tolist() == [[0, 10, 20, 100, 100]]
    assert photons.grad.tolist() == [[1, 1, 1, 1, 0]]


@pytest.mark.parametrize("quick", [False, True])
def test_the_gradient_knows_that_noise_grows_with_light(quick):
    photons = torch.tensor(4.0, requires_grad=True)
    counts = FINE.expose(photons.expand(1, 200_000), torch.Generator().manual_seed(0), quick)
    counts.square().mean().backward()
    assert photons.grad == pytest.approx(2 * 4 + 1, rel=0.01)  # of λ² + λ


@given(st.lists(st.floats(-20, 20), min_size=1, max_size=40), st.integers(2, 256))
def test_a_quantised_pattern_is_one_that_an_array_can_show(logits, levels):
    pattern = quantise(torch.tensor(logits).softmax(0), levels)
    steps = drive_levels(pattern, levels)
    assert pattern.min() >= 0
    assert pattern.sum() == pytest.approx(1, abs=1e-5)
    assert steps.max() == levels - 1
    assert torch.allclose(steps / steps.sum(), pattern)
