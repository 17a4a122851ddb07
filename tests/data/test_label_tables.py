import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from openpyxl import Workbook
from PIL import Image

import activeimg
from activeimg.data import DataConfig, detect_source, load_specimens, read_label_table
from activeimg.errors import UserError

ROWS = [
    (
        f"images/{n:03}.png",
        ("healthy", "sick")[n % 2],
        f"{n // 2:02}",
        "test" if n > 19 else "train",
    )
    for n in range(24)
]
HEADER = "file,label,patient,split"


def csv(rows=ROWS, header=HEADER, separator=","):
    return "\n".join([header, *(separator.join(map(str, row)) for row in rows)]) + "\n"


@pytest.fixture
def study(tmp_path):
    """24 numbered images of 12 patients, and a clean table."""
    root, random = tmp_path / "study", np.random.default_rng(0)
    (root / "images").mkdir(parents=True)
    for name, *_ in ROWS:
        Image.fromarray(random.integers(0, 256, (6, 8), dtype=np.uint8)).save(root / name)
    (root / "labels.csv").write_text(csv(), encoding="utf-8")
    return root


def read(path, **settings):
    found = load_specimens(DataConfig(path=path, **settings))
    labels = [found.classes[label] for label in found.labels]
    return found.digests, labels, found.groups, found.given_splits


def test_a_table_is_read_alone_beside_a_folder_or_within_one(study, tmp_path):
    specimens = load_specimens(DataConfig(path=study / "labels.csv"))
    assert specimens.names == tuple(row[0] for row in ROWS)
    assert np.array_equal(specimens.images[5, 0], Image.open(study / ROWS[5][0]))
    expected = read(study / "labels.csv")
    patients, splits = tuple(str(n // 2) for n in range(24)), tuple(row[3] for row in ROWS)
    assert expected[1:] == ([row[1] for row in ROWS], patients, splits)
    assert read(study) == read(None, table=study / "labels.csv") == expected
    assert read(study / "images", table=study / "labels.csv") == expected
    (study / "labels.csv").rename(study / "images/labels.csv")
    assert read(study / "images") == expected
    assert detect_source(study / "images") == "images"  # not the numbered frames of one stack


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff"
        + csv(header="File Name; CLASS ;Patient-ID;Set", separator=" ; ").replace("\n", "\r\n"),
        "Cells, 2024\n\n"
        + csv(header="image_id\tdx\tsubject\tsubset", separator="\t")
        + "\t\t\n\n",
        csv(header="path|Diagnosis|Patient No.|partition", separator="|"),
        csv([(n, *row) for n, row in enumerate(ROWS)], "id,filename,label (0/1),patient,split"),
        csv(ROWS[::-1] + ROWS[:2]),
        csv().replace("images/", "C:\\Users\\lab\\Images\\").replace(".png", ".PNG"),
        csv().replace("images/", "").replace(".png", ""),
        csv([(n, label, f"{int(p)}.0", split) for n, (_, label, p, split) in enumerate(ROWS)]),
        csv().replace("sick", "SICK", 2).replace("train", "Training").replace("test", "TEST set"),
    ],
    ids=range(9),
)
def test_spellings_give_the_clean_result(study, content):
    expected = read(study / "labels.csv")
    (study / "labels.csv").write_bytes(content.encode())
    assert read(study / "labels.csv") == read(study) == expected


def test_a_workbook_gives_the_clean_result(study):
    book = Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("Cells")
    for row in [["Labels"], [], [None, "Image", "Label", "Patient\nID", "Split"]]:
        sheet.append(row)
    for number, (_, label, patient, split) in enumerate(ROWS):
        sheet.append([None, number, label, float(patient), split])
    book.save(study / "labels.xlsx")
    assert read(study / "labels.xlsx") == read(study / "labels.csv")
    with pytest.raises(UserError, match=r"several label tables: labels\.csv, labels\.xlsx"):
        read(study)
    book.copy_worksheet(sheet)
    book.save(study / "labels.xlsx")
    with pytest.raises(UserError, match="sheets Cells, Cells Copy"):
        read(study / "labels.xlsx")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label", "colour", "has no column label"),
        ("003.png", "103.png", r"line 5: the image 'images/103\.png' is not in"),
        ("images/003", "other/003", "'other/003.png' is not in"),
        ("003.png", "x" * 300, "is not in"),
        ("003.png", "002.PNG", "lines 4 and 5: both are for"),
        ("003.png,sick", "003.png,", "line 5, column label: the cell is blank"),
        ("sick,01", "#N/A,01", "'#N/A' stands for a missing value"),
        ("sick,01", "sick,", "column patient: the cell is blank"),
        ("sick,01", "sick,1.2E+15", "spreadsheet has rounded"),
        ("01,train", "01,later", "'later' is no split"),
        ("healthy", "sick", "only one class"),
    ],
)
def test_a_fault_is_named(study, old, new, message):
    (study / "labels.csv").write_text(csv().replace(old, new), encoding="utf-8")
    for path in (study / "labels.csv", study):
        with pytest.raises(UserError, match=message):
            read(path)


def test_a_name_that_fits_two_files_is_refused(study):
    shutil.copytree(study / "images", study / "masks")
    (study / "labels.csv").write_text(csv().replace("images/", ""), encoding="utf-8")
    with pytest.raises(UserError, match=r"could be images/000\.png or masks/000\.png"):
        read(study / "labels.csv")


def test_a_corrected_table_is_noticed_and_unlisted_images_are_reported(study):
    read(study)
    (study / "labels.csv").write_text(csv().replace("sick", "ill"), encoding="utf-8")
    assert read(study)[1][:2] == ["healthy", "ill"]
    (study / "labels.csv").write_text(csv(ROWS[1:]), encoding="utf-8")
    for path in (study / "labels.csv", study):
        assert activeimg.inspect(path)["ignored"] == ["images/000.png"]


@pytest.mark.parametrize("header", ["file,label", "file,label,confidence,acquisitions,actions"])
def test_a_table_does_not_change_how_class_folders_are_read(folder, header):
    expected = read(folder)
    (folder / "t.csv").write_text(f"{header}\na/p0.png,x\nb/p0.png,y\n", encoding="utf-8")
    with nullcontext() if "actions" in header else pytest.warns(match=r"t\.csv is not used"):
        assert read(folder) == expected


def test_rows_are_read_without_their_images(tmp_path):
    (tmp_path / "t.csv").write_text("Name;Class\nsite 1;1.0\nsite 2;0\n", encoding="utf-8")
    rows = read_label_table(tmp_path / "t.csv")
    assert {name: (row.label, row.patient) for name, row in rows.items()} == {
        "site 1": ("1", None),
        "site 2": ("0", None),
    }


def test_inspect_shows_the_splits_and_refuses_a_leak(study):
    splits = activeimg.inspect(study)["splits"]
    assert splits["test"] == {
        "n": 4,
        "classes": {"healthy": 2, "sick": 2},
        "groups": 2,
        "given": True,
    }
    assert [(x["n"], x["given"]) for x in splits.values()][:2] == [(16, True), (2, False)]
    shutil.copy(study / ROWS[0][0], study / ROWS[-2][0])
    with pytest.raises(UserError, match=r"000\.png in train and images/022\.png in test"):
        activeimg.inspect(study)
    assert not activeimg.inspect(study, overrides={"data.resplit": True})["splits"]["test"]["given"]


def test_split_folders_are_kept_with_or_without_a_table(study, tmp_path):
    root = tmp_path / "sorted"
    for name, label, _, split in ROWS:
        place = root / "Test set" / label.title() if split == "test" else root / "training" / label
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(study / name, place)
    expected = read(study)
    digests, labels, groups, splits = read(root)
    assert groups is None
    assert set(zip(digests, labels, splits, strict=True)) == set(
        zip(expected[0], expected[1], expected[3], strict=True)
    )
    rows = [(name.removeprefix("images/"), label, patient) for name, label, patient, _ in ROWS]
    (root / "t.csv").write_text(csv(rows, "file,label,patient"), encoding="utf-8")
    assert set(zip(*read(root), strict=True)) == set(zip(*expected, strict=True))
