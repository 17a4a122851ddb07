"""Stratified splits that keep each patient, and each set of identical images, together.

Specimens that must stay together form a unit. Large units are placed by a small search. Units of
one specimen are dealt last, class by class, and even out what the large ones left.
"""

import warnings
from collections.abc import Callable

import numpy as np

from activeimg.data.config import DataConfig
from activeimg.data.given_splits import READ_FROM_NAMES, SPLITS, kept_split
from activeimg.data.specimens import Specimens
from activeimg.errors import UserError

TRAIN = 0

# Each penalty outweighs the next, and all outweigh any imbalance.
UNTRAINED_CLASS_PENALTY = 1e10
EMPTY_SPLIT_PENALTY = 1e7
MISSING_CLASS_PENALTY = 1e4
UNITS_TO_REFINE = 200  # with more than this the first placement is already even
REFINING_PASSES = 3
GROUPS_SHOWN = 6

Cost = Callable[[np.ndarray], np.ndarray]


def split_specimens(specimens: Specimens, config: DataConfig) -> dict[str, np.ndarray]:
    """Return sorted int64 indices for `train`, `val`, `calibration` and `test`.

    Splits that the data comes with are kept, and the others are cut from its train split.
    """
    split_of = kept_split(specimens, config)
    shares = {
        "val": config.val_fraction,
        "calibration": config.calibration_fraction,
        "test": config.test_fraction,
    }
    if config.folds is not None:
        if (split_of != TRAIN).any():
            fix = "" if config.is_mnist else ", or set data.resplit to draw all splits afresh"
            raise UserError(
                f"This data comes with its own {SPLITS[split_of.max()]} split, which data.folds "
                f"would mix into training. Leave out data.folds{fix}."
            )
        split_of[_assign_folds(specimens, config) == config.fold] = SPLITS.index("test")
        shares = {name: share / (1 - 1 / config.folds) for name, share in shares.items()}
    shares = {name: x for name, x in shares.items() if SPLITS.index(name) not in split_of}
    names = ["train", *shares]
    fractions = np.array([1 - sum(shares.values()), *shares.values()])

    pool = np.flatnonzero(split_of == TRAIN)
    for label in np.setdiff1d(specimens.labels, specimens.labels[pool]):
        raise UserError(
            f"The train split has no '{specimens.classes[label]}' specimens. Add some, check the "
            "class's spelling, or set data.resplit to draw a new split."
        )
    units, unit_counts = _count_units(specimens, pool)
    places = _place_units(unit_counts, fractions, np.random.default_rng(config.split_seed))
    _check_coverage(specimens, pool, unit_counts, places, names)

    split_of[pool] = np.array([SPLITS.index(name) for name in names])[places[units]]
    return {name: np.flatnonzero(split_of == i).astype(np.int64) for i, name in enumerate(SPLITS)}


def _assign_folds(specimens: Specimens, config: DataConfig) -> np.ndarray:
    """Each specimen's fold, (N,). What would stop a later fold is refused for all of them."""
    folds = config.folds
    assert folds is not None
    units, unit_counts = _count_units(specimens, np.arange(len(specimens)))
    random = np.random.default_rng(config.split_seed)
    places = _place_units(unit_counts, np.full(folds, 1 / folds), random)
    kind = "distinct image(s)" if specimens.groups is None else "patient(s)"
    fix = ""
    if specimens.grouping is not None:
        kind, fix = f"{specimens.grouping.kind}(s)", f" {READ_FROM_NAMES}"
    sizes = np.bincount(places, minlength=folds)
    if sizes.min() == 0 or len(places) - sizes.max() < len(SPLITS) - 1:
        raise UserError(
            f"{len(places)} {kind} are too few for {folds} folds: each fold needs one, and must "
            f"leave one each for train, val and calibration. Add some, or change data.folds.{fix}"
        )
    for name, counts in zip(specimens.classes, unit_counts.T, strict=True):
        reached = set(places[counts > 0])
        has = f"Only {np.count_nonzero(counts)} {kind} have the class '{name}'"
        if len(reached) < 2:
            raise UserError(
                f"{has}, so one fold could not train on it. Add some, or remove it.{fix}"
            )
        if config.fold not in reached:
            warnings.warn(f"{has}, so fold {config.fold} does not test it.", stacklevel=3)
    return places[units]


def _count_units(specimens: Specimens, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pooled specimen's unit, and the (units, classes) counts of specimens."""
    units = _find_units(specimens, pool)
    unit_counts = np.zeros((units.max() + 1, len(specimens.classes)))
    np.add.at(unit_counts, (units, specimens.labels[pool]), 1)
    return units, unit_counts


def _find_units(specimens: Specimens, pool: np.ndarray) -> np.ndarray:
    """Number each pooled specimen's unit. The numbers follow content, not the order of files."""
    _, images = np.unique(np.array(specimens.digests)[pool], return_inverse=True)
    if specimens.groups is None:
        return images
    _, patients = np.unique(np.array(specimens.groups)[pool], return_inverse=True)
    # Patients who share an image merge: the lowest number spreads along both kinds of link.
    units = patients
    while True:
        merged = _lowest_within(patients, _lowest_within(images, units))
        if np.array_equal(merged, units):
            return np.unique(units, return_inverse=True)[1]
        units = merged


def _lowest_within(sets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Replace each value by the lowest in its set. Both are (N,)."""
    lowest = np.full(sets.max() + 1, values.max())
    np.minimum.at(lowest, sets, values)
    return lowest[sets]


def _place_units(
    unit_counts: np.ndarray, fractions: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Return each unit's split, given its (units, classes) specimen counts."""
    order = random.permutation(len(unit_counts))
    is_single = unit_counts.sum(axis=1) == 1
    # A class with a single specimen for every split is sure to reach them all.
    is_plentiful = unit_counts[is_single].sum(axis=0) >= len(fractions)
    is_dealt = is_single & is_plentiful[unit_counts.argmax(axis=1)]

    places = np.zeros(len(unit_counts), dtype=np.int64)
    searched = order[~is_dealt[order]]
    cost = _make_cost(unit_counts.sum(axis=0), fractions, is_plentiful)
    places[searched], counts = _search(unit_counts[searched], len(fractions), cost)
    dealt = order[is_dealt[order]]
    dealt_labels = unit_counts.argmax(axis=1)[dealt]
    for label in np.flatnonzero(is_plentiful):
        singles = dealt[dealt_labels == label]
        places[singles] = _deal(len(singles), counts[:, label], fractions)
    return places


def _make_cost(class_totals: np.ndarray, fractions: np.ndarray, is_plentiful: np.ndarray) -> Cost:
    """A function that scores (..., splits, classes) counts. Lower is better."""
    targets = fractions[:, None]

    def cost(counts: np.ndarray) -> np.ndarray:
        imbalance = (counts / class_totals.clip(min=1) - targets) ** 2 / targets
        missing = (counts == 0) & ~is_plentiful
        # Weighing by the target gives a scarce class to the larger splits first.
        return (
            (imbalance + MISSING_CLASS_PENALTY * targets * missing).sum(axis=(-2, -1))
            + EMPTY_SPLIT_PENALTY * missing.all(axis=-1).sum(axis=-1)
            + UNTRAINED_CLASS_PENALTY * missing[..., TRAIN, :].sum(axis=-1)
        )

    return cost


def _search(unit_counts: np.ndarray, split_count: int, cost: Cost) -> tuple[np.ndarray, np.ndarray]:
    """Place units greedily, then move and swap them. Returns places and (splits, classes)."""
    into = np.eye(split_count)[:, :, None]  # into[s] * unit adds a unit to split s
    counts = np.zeros((split_count, unit_counts.shape[1]))
    places = np.zeros(len(unit_counts), dtype=np.int64)
    for index, unit in enumerate(unit_counts):
        places[index] = cost(counts + into * unit).argmin()
        counts += into[places[index]] * unit

    # The largest units do the most harm in the wrong place.
    movable = np.argsort(-unit_counts.sum(axis=1), kind="stable")[:UNITS_TO_REFINE]
    for index in np.tile(movable, REFINING_PASSES):
        unit, home = unit_counts[index], places[index]
        moves = counts + (into - into[home]) * unit
        exchanged = (unit - unit_counts[movable])[:, None]
        swaps = counts + (into[places[movable]] - into[home]) * exchanged
        options = np.concatenate([moves, swaps])
        costs = cost(options)
        best = costs.argmin()
        if costs[best] >= costs[home]:
            continue
        counts = options[best]
        if best < split_count:
            places[index] = best
        else:
            partner = movable[best - split_count]
            places[index], places[partner] = places[partner], home
    return places, counts


def _deal(count: int, present: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Give each of `count` specimens to the split furthest below its share, empty ones first."""
    held = present[:, None] + np.arange(count)  # (splits, count)
    fullness = np.where(held == 0, 0, (held + 0.5) / fractions[:, None])
    return np.argsort(fullness, axis=None, kind="stable")[:count] // count


def _check_coverage(
    specimens: Specimens,
    pool: np.ndarray,
    unit_counts: np.ndarray,
    places: np.ndarray,
    splits: list[str],
) -> None:
    present = np.array([unit_counts[places == s].any(axis=0) for s in range(len(splits))])
    if present.all():
        return
    split, label = np.argwhere(~present)[0]
    name, available = specimens.classes[label], np.count_nonzero(unit_counts[:, label])
    if specimens.groups is not None and specimens.grouping is not None:
        groups = sorted({specimens.groups[x] for x in pool[specimens.labels[pool] == label]})
        joined = ", and some share an identical image" if available < len(groups) else ""
        raise UserError(
            f"The class '{name}' comes from {len(groups)} {specimens.grouping.kind}(s) "
            f"({', '.join(groups[:GROUPS_SHOWN])}{', …' * (len(groups) > GROUPS_SHOWN)}){joined}. "
            f"That is too few to put one in each of {', '.join(splits)}, and dividing one would "
            f"flatter the scores. Add some. {READ_FROM_NAMES}"
        )
    if specimens.groups is None or split == TRAIN:
        raise UserError(
            f"The class '{name}' has {available} distinct image(s), too few to put one in each "
            f"of {', '.join(splits)}. Add images to it, or remove the class."
        )
    if not present.any(axis=1).all():
        patient_count = len(set(specimens.groups))
        merged = (
            f" ({len(unit_counts)} after joining those who share an identical image)"
            if len(unit_counts) < patient_count
            else ""
        )
        raise UserError(
            f"{patient_count} patient(s){merged} are too few to train on every class and still "
            f"fill {', '.join(splits[1:])}. Add patients, or check group_pattern."
        )
    warnings.warn(
        f"The {splits[split]} split has no '{name}' specimens: only {available} patient(s) have "
        "that class. Its scores say nothing about the class; add patients.",
        stacklevel=3,
    )
