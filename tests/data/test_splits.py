from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from activeimg.data import DataConfig, Preprocessing, Specimens, split_specimens
from activeimg.data.given_splits import SPLITS
from activeimg.errors import UserError

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32)
FRACTIONS = np.array([0.6, 0.1, 0.1, 0.2])


def make(labels, groups=None, digests=None):
    names = tuple(map(str, range(len(labels))))
    return Specimens(
        images=np.zeros((len(labels), 1, 1, 1), np.uint8),
        labels=np.array(labels),
        classes=tuple(f"class{label}" for label in range(max(labels) + 1)),
        names=names,
        groups=None if groups is None else tuple(map(str, groups)),
        digests=names if digests is None else tuple(map(str, digests)),
        official_test=None,
        preprocessing=Preprocessing(channels=1, height=1, width=1, dtype="uint8"),
    )


def cohort(counts):
    """Specimens for (patients, classes) counts."""
    patients, labels = np.repeat(np.indices(np.shape(counts)).reshape(2, -1), np.ravel(counts), 1)
    return make(labels, patients)


def places(specimens, seed=0, **settings):
    """Each specimen's split as a number, after checking that the splits are a partition."""
    splits = split_specimens(specimens, DataConfig(split_seed=seed, **settings))
    assert list(splits) == ["train", "val", "calibration", "test"]
    assert sorted(np.concatenate(list(splits.values()))) == list(range(len(specimens)))
    result = np.empty(len(specimens), int)
    for number, indices in enumerate(splits.values()):
        assert indices.dtype == np.int64
        assert len(indices) > 0
        assert (np.diff(indices) > 0).all()
        result[indices] = number
    return result


def table(specimens, split_of):
    """(classes, splits) counts."""
    labels = range(len(specimens.classes))
    return np.array([np.bincount(split_of[specimens.labels == k], minlength=4) for k in labels])


def stay_together(keys, split_of):
    return len(set(zip(keys, split_of, strict=True))) == len(set(keys))


@quick
@given(st.lists(st.integers(4, 200), min_size=2, max_size=5), seeds)
def test_every_class_is_shared_in_proportion(sizes, seed):
    specimens = make(np.repeat(range(len(sizes)), sizes))
    counts = table(specimens, places(specimens, seed))
    assert counts.min() >= 1
    assert np.abs(counts - np.outer(sizes, FRACTIONS)).max() < 2


@quick
@given(st.lists(st.integers(1, 6), min_size=8, max_size=40), seeds)
def test_identical_images_stay_together(copies, seed):
    images = np.repeat(range(len(copies)), copies)
    specimens = make(images % 2, digests=images)
    split_of = places(specimens, seed)
    assert stay_together(images, split_of)
    assert table(specimens, split_of).min() >= 1


@quick
@pytest.mark.filterwarnings("ignore:The .* split has no")
@given(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 30)), min_size=5, max_size=25), seeds)
def test_patients_stay_together_and_every_class_is_trained(counts, seed):
    specimens = cohort(counts)
    split_of = places(specimens, seed)
    assert stay_together(specimens.groups, split_of)
    assert table(specimens, split_of)[:, 0].min() >= 1


@quick
@given(seeds, st.booleans())
def test_the_order_of_files_does_not_matter(seed, by_patient):
    random = np.random.default_rng(seed)
    labels, patients, images = np.arange(120) % 2, np.arange(120) // 10, np.arange(120)
    order = random.permutation(120)
    first = make(labels, patients if by_patient else None, images)
    second = make(labels[order], patients[order] if by_patient else None, images[order])
    assert np.array_equal(places(first, seed)[order], places(second, seed))


def test_uneven_patients_are_balanced_and_the_seed_chooses_them():
    specimens = cohort(np.random.default_rng(0).integers(0, (200, 40), (80, 2)))
    first, second = places(specimens, 0), places(specimens, 1)
    for split_of in (first, second):
        counts = table(specimens, split_of)
        assert np.abs(counts / counts.sum(axis=1, keepdims=True) - FRACTIONS).max() < 0.01
    assert np.mean(second[first == 3] == 3) < 0.5


def test_four_patients_a_class_reach_every_split():
    specimens = cohort([(30, 0), (2, 0), (9, 0), (5, 0), (0, 1), (0, 50), (0, 7), (0, 7)])
    for seed in range(10):
        assert table(specimens, places(specimens, seed)).min() >= 1


def test_patients_who_share_an_image_stay_together():
    specimens = cohort([(5, 5)] * 12)
    digests = list(specimens.digests)
    digests[10], digests[25] = digests[0], digests[15]  # joins patients 0, 1 and 2
    for seed in range(5):
        assert len(set(places(replace(specimens, digests=tuple(digests)), seed)[:30])) == 1


def test_the_test_set_of_mnist_is_kept_even_where_it_repeats_an_image():
    numbers = np.arange(50)
    specimens = replace(make(numbers % 2, digests=numbers % 40), official_test=numbers >= 40)
    assert np.array_equal(places(specimens, source="mnist") == 3, numbers >= 40)
    with pytest.raises(UserError, match=r"10 identical image.*0 in train and 40 in test"):
        places(specimens, source="led-stacks")


def test_too_little_data_is_explained():
    with pytest.raises(UserError, match="'class1' has 3 distinct"):
        places(make([0] * 20 + [1] * 3))
    with pytest.raises(UserError, match=r"3 patient\(s\) are too few"):
        places(cohort([(9, 9)] * 3))
    with pytest.warns(UserWarning, match="no 'class1' specimens: only 2 patient"):
        places(cohort([(9, 9)] * 2 + [(9, 0)] * 8))


@settings(quick, max_examples=15)
@pytest.mark.filterwarnings("ignore:The .* split has no", "ignore:Only .* does not test it")
@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=10, max_size=25),
    st.integers(2, 5),
    seeds,
)
def test_folds_test_every_patient_once(counts, folds, seed):
    specimens = cohort(counts)
    split_of = np.array([places(specimens, seed, folds=folds, fold=k) for k in range(folds)])
    assert ((split_of == 3).sum(axis=0) == 1).all()
    assert all(stay_together(specimens.groups, fold) for fold in split_of)


@settings(quick, max_examples=15)
@given(st.lists(st.integers(10, 200), min_size=2, max_size=4), st.integers(2, 6), seeds)
def test_folds_are_stratified(sizes, folds, seed):
    specimens = make(np.repeat(range(len(sizes)), sizes))
    shares = [0.8 - 1 / folds, 0.1, 0.1, 1 / folds]
    for fold in range(folds):
        counts = table(specimens, places(specimens, seed, folds=folds, fold=fold))
        assert np.abs(counts - np.outer(sizes, shares)).max() < 2


def test_folds_that_cannot_work_are_refused():
    with pytest.raises(UserError, match=r"4 patient\(s\) are too few for 5 folds"):
        places(cohort([(9, 9)] * 4), folds=5)
    with pytest.raises(UserError, match=r"Only 1 patient\(s\) have the class 'class1'"):
        places(cohort([(9, 9)] + [(9, 0)] * 9), folds=3)
    with pytest.raises(UserError, match="its own test split"):
        places(replace(make([0, 1] * 20), official_test=np.arange(40) > 29), folds=3)
    for wrong in ({"fold": 1}, {"folds": 3, "fold": 3}, {"folds": 2, "val_fraction": 0.4}):
        with pytest.raises(ValueError, match="folds"):
            DataConfig(**wrong)


@quick
@given(st.sets(st.sampled_from(SPLITS[1:])), st.integers(12, 30), seeds)
def test_given_splits_are_kept_and_the_rest_is_cut_from_train(held_out, patients, seed):
    specimens = cohort(np.random.default_rng(seed).integers(1, 9, (patients, 2)))
    split_of_patient = dict(zip("012", sorted(held_out), strict=False))
    stated = tuple(split_of_patient.get(patient, "train") for patient in specimens.groups)
    split_of = places(replace(specimens, given_splits=stated), seed)
    assert stay_together(specimens.groups, split_of)
    for split in held_out:
        assert np.array_equal(split_of == SPLITS.index(split), np.array(stated) == split)


@quick
@given(st.integers(0, 119), st.sampled_from(SPLITS[1:]), seeds)
def test_one_stray_specimen_is_a_leak_until_the_split_is_drawn_again(stray, split, seed):
    specimens = cohort([(5, 5)] * 12)
    stated = tuple(split if index == stray else "train" for index in range(120))
    leaking = replace(specimens, given_splits=stated)
    with pytest.raises(UserError, match=rf"'{stray // 10}' has .*{stray} in {split}.*resplit"):
        places(leaking, seed)
    assert np.array_equal(places(leaking, seed, resplit=True), places(specimens, seed))


def test_a_class_that_the_given_train_split_lacks_is_named():
    specimens = replace(make([0] * 10 + [1] * 10), given_splits=("train",) * 10 + ("test",) * 10)
    with pytest.raises(UserError, match="train split has no 'class1'"):
        places(specimens)
