import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import jv

from activeimg.optics.imaging import Microscope

WAVELENGTH = 0.5


def microscope(sines, na=0.2, pixel_um=0.5, frame=(16, 20), **options):
    sines = torch.as_tensor(sines, dtype=torch.float64)
    return Microscope(
        sines, options.pop("wavelengths", [WAVELENGTH]), na, pixel_um, frame, **options
    )


def coordinates(scope):
    """y (rows, 1) and x (columns,) of the specimen's samples, in µm."""
    y, x = (
        (torch.arange(n, dtype=torch.float64) + 0.5) * side * scope.pixel_um / n
        for n, side in zip(scope.grid, scope.frame, strict=True)
    )
    return y[:, None], x


def images(scope, transmission):
    colours = len(scope.wavelengths_um)
    return scope(transmission.to(torch.complex128).expand(1, colours, *scope.grid))[0]


def smooth_specimen(scope, strength=1.0):
    """The same periodic function of position on any grid."""
    y, x = coordinates(scope)
    height, width = (side * scope.pixel_um for side in scope.frame)
    random = np.random.default_rng(0)
    exponent = sum(
        complex(*random.normal(0, 0.15 * strength, 2))
        * torch.cos(2 * math.pi * (m * y / height + n * x / width) + random.uniform(0, 6))
        for m, n in random.integers(-4, 5, (8, 2))
    )
    return exponent.exp()


@given(st.floats(-0.6, 0.6), st.floats(-0.6, 0.6), st.floats(-30, 30))
def test_a_clear_specimen_is_evenly_bright_inside_the_pupil_and_black_outside(x, y, defocus):
    radius = math.hypot(x, y)
    if abs(radius - 0.2) > 1e-9:
        frame = images(microscope([[x, y]], defocus_um=defocus), torch.ones(1))
        assert torch.allclose(frame, torch.full_like(frame, radius < 0.2), atol=1e-12)


def test_a_phase_grating_scatters_its_first_order_into_a_dark_field():
    # The order is 0.3 NA from the LED's direction, which puts it alone in the pupil.
    scope = microscope([[0.33, 0.01]])
    _, x = coordinates(scope)
    frame = images(scope, torch.exp(0.8j * torch.sin(2 * math.pi * 0.6 * x)))
    assert torch.allclose(frame, torch.full_like(frame, jv(1, 0.8) ** 2), atol=1e-4)


@pytest.mark.parametrize("defocus", [0, 4.0])
def test_an_amplitude_grating_follows_its_formula_averaged_over_pixels(defocus):
    scope, frequency = microscope([[0, 0]], defocus_um=defocus), 0.3
    _, x = coordinates(scope)
    frame = images(scope, 1 + 0.5 * torch.cos(2 * math.pi * frequency * x))[0, 0]

    lag = 2 * math.pi * defocus * (math.sqrt(1 - (WAVELENGTH * frequency) ** 2) - 1) / WAVELENGTH
    centres = (np.arange(20) + 0.5) * 0.5
    first, second = (np.cos(2 * np.pi * f * centres) * np.sinc(f * 0.5) for f in (0.3, 0.6))
    assert np.allclose(frame, 1.125 + math.cos(lag) * first + 0.125 * second, atol=1e-12)


def test_defocus_moves_the_image_away_from_the_led():
    scope = microscope([[0.1, 0], [0, -0.1]], na=0.5, frame=(32, 32), defocus_um=10)
    y, x = coordinates(scope)
    shadows = 1 - images(scope, 1 - 0.5 * torch.exp(-((y - 8) ** 2 + (x - 8) ** 2) / 4))[0]
    centres = (torch.arange(32) + 0.5) * 0.5 - 8
    shifts = [[float((s.sum(axis) * centres).sum() / s.sum()) for axis in (0, 1)] for s in shadows]
    assert np.allclose(shifts, [[-1, 0], [0, 1]], atol=0.03)


def test_colours_scale_the_pupil():
    scope = microscope([[0, 0]], wavelengths=[0.45, 0.7])
    _, x = coordinates(scope)
    blue, red = images(scope, 1 + 0.5 * torch.cos(2 * math.pi * 0.3 * x))[:, 0]
    assert blue.std() > 0.5
    assert red.std() < 1e-12


@pytest.mark.parametrize("pixel_um", [0.4, 1.4, 3.0])
def test_the_automatic_grid_agrees_with_a_finer_one(pixel_um):
    sines, options = (
        [[0.137, -0.052], [-0.31, 0.223], [0, 0]],
        {"pixel_um": pixel_um, "defocus_um": 3},
    )
    coarse = microscope(sines, frame=(24, 28), **options)
    fine = microscope(sines, frame=(24, 28), min_oversampling=3 * coarse.grid[0] // 24, **options)
    expected = images(fine, smooth_specimen(fine))
    assert (images(coarse, smooth_specimen(coarse)) - expected).abs().max() < 2e-3 * expected.max()


def test_a_fractional_tilt_is_a_whole_one_on_a_field_of_several_repeats():
    """The reference tilts the wave itself, and averages point samples of a much finer grid."""
    scope = microscope(
        [[-0.25 * 13 / 16, -0.25 * 7 / 16]], 0.21, frame=(16, 16), min_oversampling=16
    )
    specimen = smooth_specimen(scope)
    samples = torch.arange(4 * 256) / (4 * 256)
    wave = torch.exp(2j * math.pi * (7 * samples[:, None] + 13 * samples))
    sines = torch.fft.fftfreq(4 * 256, 0.5 / 16) * WAVELENGTH
    pupil = sines[:, None] ** 2 + sines**2 <= 0.21**2
    intensity = torch.fft.ifft2(torch.fft.fft2(specimen.repeat(4, 4) * wave) * pupil).abs() ** 2
    expected = intensity[:256, :256].view(16, 16, 16, 16).mean((1, 3))
    assert (images(scope, specimen)[0, 0] - expected).abs().max() < 1e-3 * expected.max()


def test_an_undersampling_camera_is_a_binned_fine_one():
    sines = [[0.11, 0.07], [0.26, -0.1]]
    fine = microscope(sines, pixel_um=0.5, frame=(24, 32), min_oversampling=2)
    coarse = microscope(sines, pixel_um=2.0, frame=(6, 8), min_oversampling=8)
    binned = torch.nn.functional.avg_pool2d(images(fine, smooth_specimen(fine)), 4)
    assert torch.allclose(images(coarse, smooth_specimen(coarse)), binned, atol=1e-12)


@pytest.mark.parametrize("side", [32, 33])
def test_deepinv_gives_the_same_images(side):
    from deepinv.physics import Ptychography

    pixel_um, na, defocus = 0.4, 0.24, 6.0
    step = WAVELENGTH / (side * pixel_um)
    bins = torch.tensor([[0, 0], [2, -3], [-5, 1], [7, 4], [-1, -8]])  # of the wave: row, column
    scope = microscope(
        -step * bins.flip(1).double(), na, pixel_um, (side, side), defocus_um=defocus
    )
    assert scope.grid == (side, side)
    random = torch.Generator().manual_seed(0)
    specimen = (
        torch.randn(1, 1, side, side, dtype=torch.complex128, generator=random).mul(0.3).exp()
    )

    sines = torch.fft.fftfreq(side, 1 / side, dtype=torch.float64) * step
    squared = sines[:, None] ** 2 + sines**2
    pupil = (squared <= na**2) * torch.exp(
        2j * math.pi * defocus * (1 - squared).sqrt() / WAVELENGTH
    )
    oracle = Ptychography(
        img_size=(1, side, side), probe=torch.fft.fftshift(pupil)[None], shifts=-bins
    )
    points = oracle.A(torch.fft.fftshift(torch.fft.fft2(specimen, norm="ortho"), dim=(2, 3)))
    points = points.flip(2, 3).roll((1, 1), (2, 3))
    points = points * (oracle.B.init_probe.abs().max() / oracle.B.probe.abs().max()) ** 2
    box = torch.sinc(torch.fft.fftfreq(side, dtype=torch.float64))
    expected = torch.fft.ifft2(torch.fft.fft2(points) * box[:, None] * box).real

    assert (scope(specimen)[:, 0] - expected).abs().max() < 1e-12 * expected.max()


def test_gradients_reach_the_specimen_and_the_defocus():
    scope = microscope([[0.1, 0.05], [0.3, 0]], frame=(4, 5))
    specimen = smooth_specimen(scope)[None, None].requires_grad_()
    defocus = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda t, z: scope(t, None, z), (specimen, defocus), fast_mode=True
    )


def test_a_specimen_ignores_its_batch():
    scope = microscope([[0.1, 0.05]])
    batch = torch.stack([smooth_specimen(scope, strength) for strength in (0.5, 1, 2)])[:, None]
    assert torch.allclose(scope(batch)[1], scope(batch[1:2])[0])
