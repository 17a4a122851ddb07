"""Arrays and data sets from Python, stored once so that a run can open them again by a path."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from activeimg.data.array_labels import label_texts
from activeimg.data.array_values import channels_first, choose_depth
from activeimg.data.cache import cache_root, partial_folder, publish, writing_cache
from activeimg.data.image_arrays import MAX_IMAGES, named_labels
from activeimg.data.preprocess import preprocess
from activeimg.data.specimens import Preprocessing
from activeimg.errors import UserError

Data = Any
"""A path, `(images, labels[, patients])`, or a data set of `(image, label[, patient])`."""

FILE_NAME = "arrays.npz"
ITEM_KEYS = (("image", "img"), ("label",), ("patient",))
ACCEPTED = (
    "Pass a path, a tuple (images, labels) or (images, labels, patients), or a Dataset, not its "
    "DataLoader, whose items are (image, label) or (image, label, patient)."
)


def data_path(data: Data) -> str:
    """A path as it is; or else that of an .npz file in the cache, named by its content.

    A data set is read through once, so its random transforms are drawn once.
    """
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    with writing_cache():
        cache_root().mkdir(parents=True, exist_ok=True)
    with partial_folder(cache_root() / "arrays") as partial:
        with (partial / "pixels").open("w+b") as pixels:
            dtype, arrays = _gather(data, pixels)
            pixels.seek(0)
            digest = hashlib.file_digest(pixels, "sha256")
            digest.update(repr([dtype.str, {k: x.tolist() for k, x in arrays.items()}]).encode())
            entry = partial.with_name(digest.hexdigest()[:24])
            if (entry / FILE_NAME).exists():
                return str(entry / FILE_NAME)
            with writing_cache():
                _write(partial / FILE_NAME, pixels, dtype, arrays)
        (partial / "pixels").unlink()
        publish(partial, entry)
    return str(entry / FILE_NAME)


def read_items(items: Iterable[Any], trained: Preprocessing) -> Iterator[np.ndarray]:
    """Images, or a data set's items, as (C, H, W) arrays read as a run's training images were."""
    for number, item in enumerate(items):
        is_labelled = isinstance(item, tuple | list | Mapping)
        image = _pixels(_fields(item)[0] if is_labelled else item, number)
        _, convert = choose_depth([image], image.dtype, trained.dtype, f"item {number}")
        yield preprocess(convert(image), trained, f"Image {number}")


def _gather(data: Data, pixels: IO[bytes]) -> tuple[np.dtype, dict[str, np.ndarray]]:
    """Write the pixels end to end, and return their type and the other arrays of the file."""
    first_of: dict[np.dtype, int] = {}
    shapes, labels, patients = [], [], []
    for number, (given, label, *patient) in enumerate(map(_fields, _items(data))):
        image = _pixels(given, number)
        first_of.setdefault(image.dtype, number)
        if len(first_of) > 1:
            raise UserError(
                f"The images mix {' and '.join(sorted(map(str, first_of)))}: image 0 is "
                f"{next(iter(first_of))}, and image {number} is {image.dtype}. Give all one depth "
                "and one scale."
            )
        if number == MAX_IMAGES:
            raise UserError(f"The data is past the limit of {MAX_IMAGES:,} images. Use fewer.")
        with writing_cache():
            pixels.write(image.tobytes())
        shapes.append(image.shape)
        labels.append(label)
        patients += patient
    if not labels:
        raise UserError(f"The data holds no images. {ACCEPTED}")
    if 0 < len(patients) < len(labels):
        raise UserError("Only some items name their patient. Name all or none.")
    arrays = {"shapes": np.array(shapes), "labels": np.array(_texts(labels, "The labels"))}
    if patients:
        arrays["patients"] = np.array(_texts(patients, "The patients"))
    if classes := _classes(data):
        named_labels(arrays["labels"].tolist(), classes, "The data set")  # refused before storing
        arrays["classes"] = np.array(classes)
    return next(iter(first_of)), arrays


def _items(data: Data) -> Iterator[Any]:
    if isinstance(data, tuple | list) and len(data) in (2, 3):
        lengths = [len(column) if hasattr(column, "__len__") else None for column in data]
        if None in lengths or len(set(lengths)) > 1:
            raise UserError(f"The arrays have the lengths {lengths}, not one length. {ACCEPTED}")
        return zip(*data, strict=True)
    return iterate(data)


def iterate(data: Data) -> Iterator[Any]:
    """A map-style Dataset too, which need not raise IndexError at its end."""
    if isinstance(data, Iterable):
        return iter(data)
    if hasattr(data, "__getitem__") and hasattr(data, "__len__"):
        return (data[index] for index in range(len(data)))
    raise UserError(f"The data is a {type(data).__name__}. {ACCEPTED}")


def _fields(item: Any) -> list[Any]:
    if isinstance(item, Mapping):
        found = [next((item[key] for key in keys if key in item), None) for keys in ITEM_KEYS]
        item = found[:2] if found[2] is None else found
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        raise UserError(f"An item of the data is no image with a label. {ACCEPTED}")
    return list(item)


def _classes(data: Data) -> list[str]:
    """The names in `.classes`, also those of the data set behind a Subset."""
    if getattr(data, "classes", None) is not None:
        return [str(name) for name in data.classes]
    return _classes(data.dataset) if hasattr(data, "indices") and hasattr(data, "dataset") else []


def _array(value: Any) -> np.ndarray:
    if hasattr(value, "is_floating_point"):  # a tensor, perhaps on a GPU or in bfloat16
        return (value.float() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


def _pixels(image: Any, number: int) -> np.ndarray:
    """(C, H, W). A Pillow image loses its palette and alpha, as a PNG file does."""
    if hasattr(image, "getbands") and image.getbands() not in (("I",), ("F",)):
        image = image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
    array = _array(image)
    if array.ndim not in (2, 3) or array.size == 0 or array.dtype.kind not in "biuf":
        raise UserError(
            f"Image {number} is {array.dtype} of shape {array.shape}, but an image is numbers of "
            f"shape (height, width), with any channels first or last. {ACCEPTED}"
        )
    return channels_first(array)


def _texts(values: list[Any], described: str) -> list[str]:
    arrays = [_array(value) for value in values]
    # Joined with text, a missing value would become the class "nan".
    if len({(array.shape, array.dtype.kind in "SU") for array in arrays}) > 1:
        raise UserError(f"{described} differ in kind or shape. Give one number or name for each.")
    return label_texts(np.array(arrays), described)


def _write(path: Path, pixels: IO[bytes], dtype: np.dtype, arrays: dict[str, np.ndarray]) -> None:
    shapes = arrays["shapes"]
    is_uniform = (shapes == shapes[0]).all()
    shape = (len(shapes), *shapes[0].tolist()) if is_uniform else (int(shapes.prod(1).sum()),)
    np.savez(path, **arrays)  # type: ignore[arg-type]
    with ZipFile(path, "a") as archive, archive.open("images.npy", "w", force_zip64=True) as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        pixels.seek(0)
        shutil.copyfileobj(pixels, file)
