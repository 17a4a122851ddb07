"""Names with their labels, and the rules by which two spellings mean the same."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

WHOLE_NUMBER = re.compile(r"(-?)0*([0-9]{1,30})(?:[.,]00?)?")
THOUSANDS_SPACE = re.compile(r"[\xa0\u202f](?=\d{3})")


@dataclass(frozen=True)
class Labelled:
    """What a layout says of its specimens. All but `classes` have one item for each."""

    names: Sequence[str]
    labels: Sequence[str]
    classes: Sequence[str]
    patients: Sequence[str] | None = None
    splits: Sequence[str] | None = None

    @property
    def label_numbers(self) -> list[int]:
        """Indices into `classes`."""
        number_of = {name: number for number, name in enumerate(self.classes)}
        return [number_of[label] for label in self.labels]


def folded(text: str) -> str:
    """Without letter case, repeated spaces, or the several encodings of one character."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def plain_number(text: str) -> str:
    """`007` and `7.0` as `7`, since a spreadsheet turns one into the other. Other text as is."""
    match = WHOLE_NUMBER.fullmatch(folded(THOUSANDS_SPACE.sub("", text)))
    return match[1] + match[2] if match else text


def unify_spellings(texts: Sequence[str]) -> list[str]:
    """Write each text in the commonest of the spellings that `folded` makes equal."""
    counts = Counter(texts)
    chosen: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        chosen.setdefault(folded(text), text)
    spelling = {text: chosen[folded(text)] for text in counts}
    return [spelling[text] for text in texts]


def class_order(labels: Iterable[str]) -> list[str]:
    """The distinct labels, by value if all are whole numbers and else by the alphabet."""
    classes = sorted(set(labels), key=lambda label: (folded(label), label))
    if all(map(WHOLE_NUMBER.fullmatch, classes)):
        classes.sort(key=lambda label: int(plain_number(label)))
    return classes
