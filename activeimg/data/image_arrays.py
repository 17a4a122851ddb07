"""Labelled images in an .npz file: MedMNIST's layout, Keras's, or just images and labels."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from activeimg.data.array_labels import read_labels
from activeimg.data.array_values import channel_axis, channels_first, choose_depth
from activeimg.data.cache import Contents, cached, file_stamp
from activeimg.data.config import DataConfig
from activeimg.data.depths import check_one_depth
from activeimg.data.formats import Header, blaming, check_pixel_limit
from activeimg.data.given_splits import split_named
from activeimg.data.labelling import Labelled, class_order
from activeimg.data.preprocess import choose_preprocessing, preprocess, resizing_notes
from activeimg.data.progress import track
from activeimg.data.specimens import Preprocessing, Specimens
from activeimg.data.stacks.arrays import Variable, list_variables, read_whole
from activeimg.data.stacks.axes import FLAT_PIXELS
from activeimg.errors import UserError

MAX_IMAGES = 2_000_000
VALUES_PER_BLOCK = 2**20
ROLES = {
    **dict.fromkeys(("images", "image", "imgs", "x", "data"), "images"),
    **dict.fromkeys(("labels", "label", "targets", "target", "y"), "labels"),
    **dict.fromkeys(("patients", "patient", "groups", "group"), "patients"),
    "shapes": "shapes",
}


@dataclass(frozen=True)
class Part:
    """The arrays of one split, or of a file without splits."""

    split: str | None
    arrays: Mapping[str, Variable]
    """By role. With `shapes`, (N, 3), the images are (C, H, W) and lie end to end."""

    def __len__(self) -> int:
        return math.prod(self.arrays.get("shapes", self.arrays["images"]).shape[:1])


def holds_images(path: Path) -> bool:
    """Whether this is an .npz file that is likelier to hold images than LED stacks."""
    if path.suffix.lower() != ".npz" or not path.is_file():
        return False
    parts = [part for part in _parts(list_variables(path)) if "labels" in part.arrays]
    if len(parts) != 1 or "shapes" in parts[0].arrays:
        return bool(parts)
    shape = parts[0].arrays["images"].shape
    if len(shape) == 4:
        return shape[1 + channel_axis(shape[1:])] in (1, 3)
    is_labelled = parts[0].arrays["labels"].shape[:1] == shape[:1]
    return len(shape) == 3 and is_labelled and FLAT_PIXELS not in shape[1:]


def load_image_arrays(
    path: Path, config: DataConfig, preprocessing: Preprocessing | None
) -> Specimens:
    """Read the images one at a time, so that the file may be larger than memory."""
    with ExitStack() as opened:
        return cached(
            lambda: _contents(path, opened, config, preprocessing),
            origin=("arrays", str(path.resolve())),
            version=file_stamp(path),
            settings=preprocessing or config.size,
        )


def _parts(variables: Mapping[str, Variable]) -> list[Part]:
    """Group names such as `train_images`, `y_test` and `labels` by their split."""
    by_split: dict[str | None, dict[str, Variable]] = {}
    for name, variable in sorted(variables.items()):
        words = re.split(r"[ _-]", name.lower())
        for role, rest in ((words[0], words[1:]), (words[-1], words[:-1])):
            split = split_named("".join(rest))
            if role in ROLES and (split or not rest):
                by_split.setdefault(split, {})[ROLES[role]] = variable
    return [Part(split, arrays) for split, arrays in by_split.items() if "images" in arrays]


def _contents(
    path: Path, opened: ExitStack, config: DataConfig, trained: Preprocessing | None
) -> Contents:
    variables = list_variables(path)
    parts = [part for part in _parts(variables) if len(part)]
    _check_parts(path, parts, variables)
    shapes = [_shapes(path, part) for part in parts]
    labelled = _label(path, parts, variables.get("classes"))
    with blaming(str(path)):
        arrays = [opened.enter_context(part.arrays["images"].open())[()] for part in parts]
    blocks = (
        flat[start : start + VALUES_PER_BLOCK]
        for flat in (array.ravel("K") for array in arrays)
        for start in range(0, len(flat), VALUES_PER_BLOCK)
    )
    trained_depth = trained.dtype if trained else None
    depth, convert = choose_depth(blocks, arrays[0].dtype, trained_depth, str(path))
    header_of = {
        shape: Header(*shape, depth) for part_shapes in shapes for shape in set(part_shapes)
    }
    every_header = (header_of[shape] for part_shapes in shapes for shape in part_shapes)
    headers = dict(zip(labelled.names, every_header, strict=True))
    chosen = trained or choose_preprocessing(headers, config.size)

    def images() -> Iterator[np.ndarray]:
        for part, array, part_shapes in zip(parts, arrays, shapes, strict=True):
            lie_end_to_end = "shapes" in part.arrays
            for image in _cut(array, part_shapes) if lie_end_to_end else map(channels_first, array):
                yield preprocess(convert(image), chosen, f"An image in {path}")

    return Contents(
        images=track(images(), "Reading images", len(labelled.names)),
        labels=labelled.label_numbers,
        classes=labelled.classes,
        names=labelled.names,
        preprocessing=chosen,
        groups=labelled.patients,
        notes=lambda: resizing_notes(headers, chosen),
        given_splits=labelled.splits,
    )


def _check_parts(path: Path, parts: list[Part], variables: Mapping[str, Variable]) -> None:
    if not parts or any(
        "labels" not in x.arrays or (len(parts) > 1 and not x.split) for x in parts
    ):
        raise UserError(
            f"{path} holds {', '.join(variables) or 'no array'}. Name its arrays images and "
            "labels, or train_images, train_labels and the same for val and test. "
            "If it holds LED stacks, use the led-stacks preset."
        )
    if (count := sum(map(len, parts))) > MAX_IMAGES:
        raise UserError(
            f"{path} holds {count:,} images, past the limit of {MAX_IMAGES:,}. Use fewer."
        )
    check_one_depth({f"{x.split} in {path}": x.arrays["images"].dtype.name for x in parts})
    kinds = {part.arrays["images"].dtype for part in parts}
    if len(kinds) > 1 or not {kind.kind for kind in kinds} <= set("biuf"):
        raise UserError(
            f"The images in {path} are {' and '.join(sorted(map(str, kinds)))}. Save them as "
            "plain numbers of one type and size; pickled objects are never opened."
        )
    for part in parts:
        for role in part.arrays.keys() & {"labels", "patients"}:
            if (shape := part.arrays[role].shape)[:1] != (len(part),):
                raise UserError(
                    f"{path} has {role} of shape {shape} for {len(part)} "
                    f"{part.split or 'stored'} images. Give one for each."
                )
    if len({"patients" in part.arrays for part in parts}) > 1:
        raise UserError(f"Only some splits in {path} name their patients. Name all or none.")


def _shapes(path: Path, part: Part) -> list[tuple[int, int, int]]:
    """Each image's (C, H, W), checked before any pixel is read."""
    stored = part.arrays["images"].shape
    with blaming(str(path)):
        if "shapes" in part.arrays and part.arrays["shapes"].shape[1:] == (3,):
            shapes = list(map(tuple, read_whole(part.arrays["shapes"], path).tolist()))
            if sum(map(math.prod, shapes)) != math.prod(stored):
                raise ValueError("its shapes do not add up to its images")
        elif len(stored) in (3, 4):
            shapes = [channels_first(np.broadcast_to(False, stored[1:])).shape] * len(part)
        else:
            raise UserError(
                f"The images in {path} have shape {stored}. Save them as (N, height, width), "
                "with any channels second or last."
            )
        for channels, height, width in set(shapes):
            planes = 1 if channels == 3 else channels
            check_pixel_limit(f"An image in {path}", height, width, planes)
    return shapes


def _label(path: Path, parts: list[Part], class_names: Variable | None) -> Labelled:
    def joined(role: str) -> list[str]:
        arrays = [part.arrays[role] for part in parts if role in part.arrays]
        return [text for array in arrays for text in read_labels(array, path)]

    labels = joined("labels")
    classes = class_order(labels)
    if class_names is not None:
        stated = read_labels(class_names, path)
        labels = named_labels(labels, stated, str(path))
        classes = list(dict.fromkeys(filter(set(labels).__contains__, stated)))
    names = [f"{part.split or 'image'}/{index:06}" for part in parts for index in range(len(part))]
    splits = [part.split for part in parts if part.split for _ in range(len(part))]
    return Labelled(names, labels, classes, joined("patients") or None, splits or None)


def named_labels(labels: list[str], classes: list[str], origin: str) -> list[str]:
    """Labels that are indices into `classes`, or already their names, as names."""
    if set(labels) <= set(classes) and not all(map(str.isdigit, labels)):
        return labels
    name_of = {str(number): name for number, name in enumerate(classes)}
    for label in sorted(set(labels) - name_of.keys()):
        raise UserError(
            f"{origin} has the label {label}, but its {len(classes)} classes are numbered from 0 "
            f"to {len(classes) - 1}. Correct the label or the classes."
        )
    return [name_of[label] for label in labels]


def _cut(array: np.ndarray, shapes: list[tuple[int, int, int]]) -> Iterator[np.ndarray]:
    flat, end = array.reshape(-1), 0
    for shape in shapes:
        start, end = end, end + math.prod(shape)
        yield flat[start:end].reshape(shape)
