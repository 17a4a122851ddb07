"""Cut a specimen's path into its parts, the widest first: patient, slide, image, crop, copy."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from activeimg.data.given_splits import split_named
from activeimg.data.labelling import folded

GAP = r"[\W_]*"
LETTER = r"[^\W\d_]"
# As in slide_7, slide-no-B12 or slideA, but not slides.
ID = (
    rf"{GAP}(?:(?:id|no|nr|num|number){GAP})?"
    rf"(?:[a-z]{{0,2}}\d+|(?:(?<!{LETTER})[a-z]|(?-i:(?<![A-Z])[A-Z]))(?!{LETTER}))"
)
TIME = r"[0-2]\d[-_.:h]?[0-5]\d(?:m|[-_.:]?[0-5]\d)(?!\d)"
KINDS = {
    # Forms whose pieces mean nothing apart.
    "hash": r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{12,}",
    "batch": rf"(?:img_?)?(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?!\d)(?:[-_ t]{TIME})?"
    r"|(?<!\d)[0-3]\d[-_.][0-3]\d[-_.](?:19|20)\d\d(?!\d)|\d\d[-.:]\d\d[-.:]\d\d(?![-.]?\d)"
    r"|(?<![a-z\d])(?:\d+x|(?-i:[zt])\d+|2\d(?:0[1-9]|1[0-2])[0-3]\d)(?![a-z\d])"
    r"|(?:batch|part|chunk|shard|fold|set|day|week|visit|time(?:point)?|run|rep(?:licate)?"
    rf"|session|class|label){ID}|exp(?:eriment)?{GAP}\d+",
    "patient": rf"(?:patient|subject|donor|case|participant|animal|mouse){ID}"
    rf"|(?:pat|pt|subj?){GAP}\d+"
    r"|tcga-\w\w-[a-z\d]{4}",
    "slide": rf"(?:slide|wsi){ID}",
    "well": rf"well{ID}|(?:[a-p]\d\d|r\d+c\d+)(?={GAP}[sf]\d)",
    "plate": rf"plate(?!{GAP}[a-p]\d\d{GAP}[sf]\d){ID}",
    "image": r"(?:image|img|im|dscn?|photo|picture|pic|scan|snap|field|fov|frame|sample|specimen)"
    rf"{GAP}\d+",
    "crop": rf"(?:cell|tile|crop|patch|roi|slice){GAP}\d+|x{GAP}\d+{GAP}y{GAP}\d+",
    "copy": rf"rot(?:ated?|ation)?{GAP}\d+|(?:aug(?:mented)?|[hv]?flip(?:ped)?|mirror(?:ed)?"
    r"|rot(?:ated)?|orig(?:inal)?|copy|blur(?:red)?|nois[ey]|zoom(?:ed)?|shift(?:ed)?"
    r"|bright(?:er|ness)?|dark(?:er)?|contrast)"
    rf"(?:\d+|[_-]\d(?=[_-][a-z])|(?!{LETTER}))",
    "id": rf"r\d+c\d+|{LETTER}{{0,2}}\d+",
    "word": rf"{LETTER}+",
}
PART = re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in KINDS.items()), re.IGNORECASE)
SUFFIX = re.compile(r"(?i)(?:\.ome)?\.(?:png|jpe?g|tiff?|np[yz]|mat)(?=#|$)")
DIGITS = re.compile(r"\d+")
MIXED_RUN = re.compile(r"(?i)[a-z\d]*(?:[a-z]\d+[a-z]|\d[a-z]+\d)[a-z\d]*")
FEW_FORMS = 8

CONTAINERS = ("patient", "slide", "well", "plate")
"""The kinds that say outright that they hold images."""
WIDEST, AS_WRITTEN, WITHIN, LAST = range(4)


class Part(NamedTuple):
    key: str
    """The same for every letter case, separator and number of leading zeros."""
    kind: str
    text: str


def cut_names(names: Sequence[str], labels: Sequence[str]) -> list[list[Part]]:
    """Each name's parts, without its class, its split folder and its suffix."""
    texts = [_bare(name, label) for name, label in zip(names, labels, strict=True)]
    runs = {run for text in texts for run in MIXED_RUN.findall(text)}
    runs = {run for run in runs if not re.fullmatch(KINDS["hash"], run.lower())}
    # Names such as C33P1 follow a few forms. Random ones share first letters only by chance.
    if len({DIGITS.sub("#", run.lower()) for run in runs}) > max(FEW_FORMS, len(runs) / 3):
        texts = [MIXED_RUN.sub(lambda run: f"_ff{run[0].encode().hex():0>12}_", x) for x in texts]
    part = cache(_part)
    return [
        _widest_first([part(found[0], found.lastgroup) for found in PART.finditer(text)])
        for text in texts
    ]


def _bare(name: str, label: str) -> str:
    *folders, file = SUFFIX.sub("", name).split("/")
    path = "/".join([*(x for x in folders if not _is_class_or_split(x, label)), file])
    # A short class name, such as 0 or A, could as well be part of an id.
    return _as_word(label).sub("", path) if len(label) > 2 and not label.isdigit() else path


@cache
def _is_class_or_split(folder: str, label: str) -> bool:
    return folded(folder) == folded(label) or split_named(folder) is not None


@cache
def _as_word(label: str) -> re.Pattern[str]:
    end = r"\d" if label[-1].isdigit() else LETTER
    return re.compile(rf"(?<!{LETTER}){re.escape(label)}(?!{end})", re.IGNORECASE)


def _part(text: str, kind: str) -> Part:
    key = "".join(x.lstrip("0") or "0" for x in re.findall(rf"\d+|{LETTER}+", folded(text)))
    return Part(key, "batch" if kind == "word" and split_named(text) else kind, text)


def _widest_first(parts: list[Part]) -> list[Part]:
    """Names mostly run from wide to narrow. Known words put `cell4_patient12` in that order."""
    if len(parts) < 2:
        return parts
    has_container = any(map(holds_images, parts))

    def ranks() -> Iterator[int]:
        rank = AS_WRITTEN
        for part in parts:
            if part.kind == "crop" or (part.kind == "image" and has_container):
                rank = WITHIN
            elif part.kind == "image" or holds_images(part):
                rank = AS_WRITTEN
            yield {"patient": WIDEST, "copy": LAST}.get(part.kind, rank)

    return [part for _, part in sorted(zip(ranks(), parts, strict=True), key=lambda x: x[0])]


def holds_images(part: Part) -> bool:
    """P12 is a patient, plate or position. In lower case it is as often a patch or a plane."""
    return part.kind in CONTAINERS or (part.kind == "id" and part.text[0] == "P")
