import torch
from support import random_images

from activeimg.tasks.augment import augment
from activeimg.tasks.settings import AugmentConfig


def augmented(images, **limits):
    return augment(images, AugmentConfig(**limits), torch.Generator().manual_seed(0))


def test_without_limits_nothing_changes():
    images = random_images(4, (2, 6, 9))
    assert torch.equal(augmented(images), images)


def test_flips_give_the_four_mirror_images_unblurred():
    image = random_images(1, (2, 6, 9))
    mirrors = torch.cat([image.flip(axes) for axes in ((), (2,), (3,), (2, 3))])
    results = augmented(image.expand(64, -1, -1, -1), flips=True)
    distances, nearest = (results[:, None] - mirrors).abs().amax((2, 3, 4)).min(1)
    assert distances.max() < 1e-5
    assert set(nearest.tolist()) == {0, 1, 2, 3}


def test_rotating_a_non_square_field_keeps_a_disc_round():
    y, x = torch.meshgrid(torch.arange(30) - 14.5, torch.arange(50) - 24.5, indexing="ij")
    disc = torch.exp(-(x**2 + y**2) / 40).expand(16, 1, -1, -1)
    assert torch.allclose(augmented(disc, rotation=180), disc, atol=0.02)


def test_a_shift_stays_within_its_share_of_each_side():
    dot = torch.zeros(200, 1, 20, 40)
    dot[:, :, 10, 20] = 1
    peak = augmented(dot, shift=0.1).flatten(1).argmax(1)
    assert ((peak // 40 - 10).abs().max(), (peak % 40 - 20).abs().max()) == (2, 4)


def test_a_sharp_warp_keeps_the_contrast_of_single_pixels():
    checks = ((torch.arange(40)[:, None] + torch.arange(40)) % 2).float().expand(8, 1, -1, -1)
    limits = AugmentConfig(shift=0.05, rotation=8, zoom=0.05)
    warped = augment(checks, limits, torch.Generator().manual_seed(0), sharp=True)
    assert warped.unique().tolist() == [0, 1]
    assert not torch.equal(warped, checks)
