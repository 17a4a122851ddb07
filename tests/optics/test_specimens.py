import torch

from activeimg.optics.specimens import stained_object, transmission


def cell(parasite):
    y, x = torch.meshgrid(*[torch.arange(32) - 15.5] * 2, indexing="ij")
    image = torch.tensor([0.8, 0.6, 0.6])[:, None, None] * (y**2 + x**2 < 14**2)
    if parasite:
        image[:, 10:14, 10:14] = torch.tensor([0.3, 0.05, 0.3])[:, None, None]
    return image[None]


def test_the_mask_becomes_clear_background_with_a_soft_edge():
    maps = stained_object(cell(False), 1.0, [610, 540])
    light = transmission(maps, torch.tensor([0.61, 0.54]), (32, 32))[0].abs() ** 2
    assert (light[:, :2] == 1).all()
    assert torch.allclose(light[:, 16, 16], torch.tensor([0.8, 0.6]))
    assert ((light[1, 16] > 0.65) & (light[1, 16] < 0.95)).sum() >= 2
    assert light.min() >= 0.6 - 1e-6


def test_stain_changes_absorption_but_never_phase():
    healthy, infected = (stained_object(cell(x), 1.0, [540]) for x in (False, True))
    assert healthy[0, 0].max() > 0.9
    assert torch.equal(healthy[:, 0], infected[:, 0])
    assert infected[0, 1, 12, 12] > 4 * healthy[0, 1, 12, 12]
