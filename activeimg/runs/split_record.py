"""A run's record of which specimens and patients were in which split."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from activeimg.data import Specimens
from activeimg.data.specimens import BY_IMAGE, by_patient
from activeimg.files import write_text
from activeimg.runs.folder import read_json


@dataclass(frozen=True)
class SplitRecord:
    """Empty for a run that was fitted on a user's own DataLoader."""

    specimens: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """Split → class → "digest name" for each specimen. The digest is a hash of its pixels."""
    patients: dict[str, list[str]] = field(default_factory=dict)
    """Split → its patients, where they are known."""
    kept_together: str = field(default="", compare=False)
    """A sentence on what the split kept together. It names nobody."""

    @classmethod
    def of(cls, specimens: Specimens, splits: dict[str, np.ndarray]) -> Self:
        keys, record = _keys(specimens), cls(kept_together=specimens.kept_together)
        for split, indices in splits.items():
            record.specimens[split] = {
                name: [keys[index] for index in indices[specimens.labels[indices] == label]]
                for label, name in enumerate(specimens.classes)
            }
            if specimens.groups is not None:
                record.patients[split] = sorted({specimens.groups[index] for index in indices})
        return record

    @classmethod
    def read(cls, path: Path) -> Self:
        record = cls(**read_json(path))
        if record.kept_together or not len(record):
            return record
        # Runs of formats 1 to 3 hold no sentence.
        count = sum(len(record.patients.get(split, ())) for split in record.specimens)
        return replace(record, kept_together=by_patient(count) if count else BY_IMAGE)

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(vars(self)))

    def __len__(self) -> int:
        return sum(len(keys) for split in self.specimens.values() for keys in split.values())

    def count_unknown(self, specimens: Specimens) -> int:
        """How many of these are in no split."""
        keys = (key for split in self.specimens.values() for keys in split.values() for key in keys)
        known = {key.partition(" ")[0] for key in keys}
        return sum(digest not in known for digest in specimens.digests)

    def locate(self, split: str, specimens: Specimens) -> tuple[np.ndarray, int]:
        """The indices of the specimens that belong to a split, and how many of it are missing."""
        members = {key for keys in self.specimens.get(split, {}).values() for key in keys}
        found = [index for index, key in enumerate(_keys(specimens)) if key in members]
        if len(found) == len(members):
            return np.array(found, dtype=np.int64), 0
        # Files may have been renamed since.
        digests = {key.partition(" ")[0] for key in members}
        found = [index for index, digest in enumerate(specimens.digests) if digest in digests]
        return np.array(found, dtype=np.int64), len(digests - set(specimens.digests))


def _keys(specimens: Specimens) -> list[str]:
    pairs = zip(specimens.digests, specimens.names, strict=True)
    return [f"{digest} {name}" for digest, name in pairs]
