"""The split that a data set comes with: its spellings, and the check that it does not leak."""

import re
from collections.abc import Sequence

import numpy as np

from activeimg.data.config import DataConfig
from activeimg.data.specimens import Specimens
from activeimg.errors import UserError

SPELLINGS = {
    "train": "train(ing)?",
    "val": "val|valid|validate|validation|dev",
    "calibration": "cal|calib|calibration",
    "test": "test(ing)?|holdout|heldout",
}
SPLITS = tuple(SPELLINGS)
SPLIT_NAME = re.compile(
    f"(?:{'|'.join(f'(?P<{split}>{words})' for split, words in SPELLINGS.items())})"
    "(?:set|data|dataset|split|images)?"
)
EXAMPLES_SHOWN = 3
READ_FROM_NAMES = (
    "The groups were read from the file names. If they are the wrong ones, set "
    "data.group_pattern to a pattern that finds the right ones, or to none to split by image."
)


def split_named(text: str) -> str | None:
    """The split that a name such as `Validation` or `test_set` stands for."""
    match = SPLIT_NAME.fullmatch(re.sub(r"[\s_-]", "", text.casefold()))
    return match and match.lastgroup


def stated_split(specimens: Specimens, config: DataConfig) -> np.ndarray:
    """Each specimen's given split as an (N,) index into SPLITS; train where none is kept."""
    split_of = np.zeros(len(specimens), dtype=np.int64)
    if config.resplit:
        return split_of
    if specimens.given_splits is not None:
        split_of[:] = [SPLITS.index(split) for split in specimens.given_splits]
    elif specimens.official_test is not None:
        split_of[specimens.official_test] = SPLITS.index("test")
    return split_of


def kept_split(specimens: Specimens, config: DataConfig) -> np.ndarray:
    """`stated_split`, checked not to leak."""
    split_of = stated_split(specimens, config)
    if split_of.any() and not config.is_mnist:
        kind, fix = "patient(s)", ""
        if specimens.grouping is not None:
            kind, fix = f"{specimens.grouping.kind}(s)", f" {READ_FROM_NAMES}"
        _check_apart(specimens, split_of, specimens.groups or (), kind, "'{}' has ", fix)
        _check_apart(specimens, split_of, specimens.digests, "identical image(s)", "")
    return split_of


def _check_apart(
    specimens: Specimens,
    split_of: np.ndarray,
    keys: Sequence[str],
    kind: str,
    lead: str,
    fix: str = "",
) -> None:
    """Refuse keys that lie in two splits. `lead` formats a key before its example."""
    first: dict[str, int] = {}
    shared: dict[str, tuple[int, int]] = {}
    for index, key in enumerate(keys):
        if split_of[first.setdefault(key, index)] != split_of[index]:
            shared.setdefault(key, (first[key], index))
    if not shared:
        return
    examples = "; ".join(
        lead.format(key)
        + " and ".join(f"{specimens.names[i]} in {SPLITS[split_of[i]]}" for i in pair)
        for key, pair in list(shared.items())[:EXAMPLES_SHOWN]
    )
    raise UserError(
        f"The given split shares {len(shared)} {kind} between splits, which would flatter the "
        f"scores: {examples}. Keep each in one split, or pass --data.resplit true to draw a new "
        f"split that does.{fix}"
    )
