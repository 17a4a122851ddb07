import numpy as np
import pytest

from activeimg.data import DataConfig, load_specimens
from activeimg.errors import UserError


def draw(count):
    return load_specimens(DataConfig(source="synthetic", synthetic_count=count))


def best_threshold_accuracy(scores, labels):
    accuracies = ((scores[None] > scores[:, None]) == labels).mean(axis=1)
    return max(accuracies.max(), 1 - accuracies.min())


def test_cells_are_seeded_balanced_and_marked_synthetic():
    specimens = draw(400)
    assert specimens.synthetic
    assert specimens.classes == ("healthy", "infected")
    assert specimens.images.shape == (400, 3, 48, 48)
    assert specimens.labels.mean() == 0.5
    assert len(set(specimens.groups)) == 40
    assert draw(20).digests == specimens.digests[:20]


def test_the_class_shows_at_full_resolution_but_not_in_a_preview():
    specimens = draw(400)
    red = specimens.images[:, 0].astype(float)
    darkest_bin = red.reshape(-1, 6, 8, 6, 8).mean(axis=(2, 4)).min(axis=(1, 2))
    assert best_threshold_accuracy(darkest_bin, specimens.labels) < 0.62
    # A ring is a pale pixel with stain two pixels away on all four sides.
    sides = [np.roll(red, shift, axis) for shift in (-2, 2) for axis in (1, 2)]
    hollowness = (red - np.max(sides, axis=0)).max(axis=(1, 2))
    assert best_threshold_accuracy(hollowness, specimens.labels) > 0.95


def test_a_path_is_not_ignored_silently(folder):
    with pytest.raises(UserError, match="would not be read"):
        load_specimens(DataConfig(source="synthetic", path=folder))
