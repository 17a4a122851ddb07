"""Groups that file and folder names imply stay on one side of a split."""

import hashlib
import json
import uuid
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import activeimg
from activeimg.data import DataConfig, Preprocessing, Specimens, load_specimens, split_specimens
from activeimg.data.name_groups import group_by_names
from activeimg.errors import UserError
from activeimg.runs.split_record import SplitRecord

CLASSES = ("healthy", "infected")
SURNAMES = [a + b for a, b in product(("Smi", "Jo", "Mü", "Kha"), ("th", "nes", "ller", "n"))]
COPIES = ("", "_aug1", "_flip", "_rot90", " - Copy", "_dark")


def digest(*values):
    return hashlib.md5(repr(values).encode()).hexdigest()


GROUPED = {
    "patient": lambda g, n: f"patient{g:02}_{n:03}",
    "spellings": lambda g, n: f"{('Patient 0', 'PATIENT-', 'patient_')[n % 3]}{g}.{n}",
    "letter": lambda g, n: f"P{g}-cell{n}",
    "lettered": lambda g, n: f"slide{chr(65 + g)}_{n}",
    "folder": lambda g, n: f"slide_{g}/{n}",
    "named folder": lambda g, n: f"{SURNAMES[g]}/img_{n}",
    "one plate": lambda g, n: f"plate1_{'AB'[g // 8]}{g % 8 + 1:02}_s{n}",
    "two plates": lambda g, n: f"plate{g // 8}_A{g % 8 + 1:02}_s{n // 2}_w{n % 2}",
    "rows": lambda g, n: f"r{g // 8:02}c{g % 8:02}f{n:02}p01-ch1sk1fk1fl1",
    "nlm": lambda g, n: f"C{g}{('P1thinF', 'AP2_ThinF')[n % 2]}_IMG_20150619_11475{n}a_cell_{n}",
    "tcga": lambda g, n: f"TCGA-A{g % 2}-A0S{chr(65 + g)}-01Z-00-DX{n % 2}_{n}",
    "crops": lambda g, n: f"IMG_{g:04}_crop{n}",
    "patches": lambda g, n: f"slides/{g}_patch{n}",
    "tiles": lambda g, n: f"IMG_{g:04}_tile_{n // 2}_{n % 2}",
    "places": lambda g, n: f"{g}_x{n // 2 * 128}_y{n % 2 * 128}",
    "exported": lambda g, n: f"smear-{g}_jpg.rf.{digest(g, n)}",
    "copies": lambda g, n: f"img_{g:03}{COPIES[n]}",
    "copies first": lambda g, n: f"{('', 'aug1_', 'flip_', 'rot90_', 'rot_180_', 'blur/')[n]}{g}",
    "surname": lambda g, n: f"{SURNAMES[g]}_{n:03}",
    "joined surname": lambda g, n: f"{SURNAMES[g]}{n}",
    "number": lambda g, n: f"{4711 + g}_{n:02}",
    "number and slide": lambda g, n: f"{4711 + g}_slide{n}_0",
    "patient last": lambda g, n: f"{n:03}_donor{g}",
    "slide last": lambda g, n: f"img{n}_slide{g}",
    "letter last": lambda g, n: f"cell{n}_P{g}",
    "counter first": lambda g, n: f"{g * 6 + n:04}_{SURNAMES[g]}",
    "counter and slide": lambda g, n: f"{n:03}_slide{g}",
    "day first": lambda g, n: f"day{n % 3}/P{g}_{n}",
    "objective first": lambda g, n: f"{(40, 100)[n % 2]}x/{SURNAMES[g]}_{n}",
    "side first": lambda g, n: f"{('left', 'right')[n % 2]}_{4711 + g}_{n}",
    "date first": lambda g, n: f"2024-03-0{n + 1}_mouse{g}",
    "hash": lambda g, n: f"{digest(g)}_{n}",
}
NOT_FIRST = {
    "plane": lambda g, n: f"z{n:02}_slide{g}",
    "time": lambda g, n: f"t{n:02}_{'BC'[g // 8]}{g % 8 + 2:02}",
    "time folder": lambda g, n: f"TimePoint_{n + 1}/exp_{'BC'[g // 8]}{g % 8 + 2:02}_s1",
    "visit": lambda g, n: f"visit{n}/{4700 + g}_1",
    "image": lambda g, n: f"img{n}_ID{400 + g}",
    "field": lambda g, n: f"fov{n}_sample{g:02}",
    "week": lambda g, n: f"week{n}_M{g:02}",
    "timestamp": lambda g, n: f"20230{n + 1}11_10{g + 10}{n}5_P{g:02}",
    "date folder": lambda g, n: f"2023-0{n + 1}-11/{SURNAMES[g]}",
    "number again": lambda g, n: f"{n:03}_{SURNAMES[g]}",
}
GROUPED |= NOT_FIRST
NEED_MANY = ("counter first", "counter and slide", "day first", "objective first", "side first")
WORDS_ONLY = ("named folder", "surname", "joined surname")  # of which a few may be subtypes
PLAIN = {
    "numbers": lambda c, n: f"{n}",
    "img": lambda c, n: f"img_{n:03}",
    "class": lambda c, n: f"{CLASSES[c]}_{n}",
    "class last": lambda c, n: f"{n}_{CLASSES[c]}",
    "short class": lambda c, n: f"{('neg', 'pos')[c]}_{n}",
    "class number": lambda c, n: f"{c}_{n}",
    "class number last": lambda c, n: f"img_{n}_{c}",
    "brackets": lambda c, n: f"Blood cell ({n})",
    "path": lambda c, n: f"cases/path_{n}",
    "sample": lambda c, n: f"sample_{n}",
    "one each": lambda c, n: f"patient{2 * n + c}",
    "two cameras": lambda c, n: f"{('IMG_', 'DSC')[n % 2]}{n:04}",
    "a few strays": lambda c, n: f"Acquired-{n}" if n > 5 else f"{SURNAMES[n]}",
    "subtypes": lambda c, n: f"{('BNE', 'SNE')[n % 2] if c else 'BA'}_{n}",
    "two days": lambda c, n: f"IMG_2015061{n % 2}_1147{n:02}",
    "three subtypes": lambda c, n: f"{SURNAMES[3 * c + n % 3]}/{n}",
    "dates": lambda c, n: f"0{2 * c + n % 2 + 1}-05-2023_{n}",
    "short dates": lambda c, n: f"23050{2 * c + n % 2 + 1}_{n}",
    "times": lambda c, n: f"Image_2023_05_0{c + 1}_{10 + n // 30}_{n % 30 + 10}_00",
    "two doses": lambda c, n: f"{(1, 10)[n % 2]}uM_{n}",
    "replicates": lambda c, n: f"rep{n % 3 + 1}_{n}",
    "batches": lambda c, n: f"batch{n % 2}/{n}",
    "two sides": lambda c, n: f"{('left', 'right')[n % 2]}/{n}",
    "old splits": lambda c, n: f"{('train', 'test')[n % 2]}_{n}",
    "hashes": lambda c, n: digest(c, n),
    "short hashes": lambda c, n: digest(c, n)[:8],
    "uuids": lambda c, n: str(uuid.UUID(digest(c, n))),
}


def named(rows, splits=None, **settings):
    """Specimens for (label, name) rows, with the groups of their names."""
    labels, stems = zip(*rows, strict=True)
    folders = [f"{split}/" for split in splits] if splits else [""] * len(rows)
    names = tuple(
        f"{x}{CLASSES[c]}/{s}.png" for x, c, s in zip(folders, labels, stems, strict=True)
    )
    specimens = Specimens(
        images=np.zeros((len(rows), 1, 1, 1), np.uint8),
        labels=np.array(labels),
        classes=CLASSES,
        names=names,
        groups=None,
        digests=names,
        official_test=None,
        preprocessing=Preprocessing(channels=1, height=1, width=1, dtype="uint8"),
        given_splits=splits and tuple(splits),
    )
    return group_by_names(specimens, DataConfig(**settings))


def leaks(specimens, truth, **settings):
    """The true groups that lie in more than one split."""
    splits = split_specimens(specimens, DataConfig(**settings)).values()
    places = [group for rows in splits for group in {truth[row] for row in rows}]
    return {group for group in places if places.count(group) > 1}


@pytest.mark.parametrize("style", GROUPED)
@pytest.mark.parametrize("both_classes", [False, True])
def test_the_groups_in_names_are_found(style, both_classes):
    pairs = list(product(range(16), range(6)))
    specimens = named([((g + n * both_classes) % 2, GROUPED[style](g, n)) for g, n in pairs])
    truth = [g for g, _ in pairs]
    assert len(set(specimens.groups)) == len(set(zip(specimens.groups, truth, strict=True))) == 16
    assert not leaks(specimens, truth)


def test_of_two_crossing_names_the_one_that_tells_the_class_is_kept_whole():
    stains, pairs = ("HE", "PAS", "Giemsa", "Gram", "ZN"), list(product(range(16), range(5)))
    for name in (lambda g: f"slide{g}", SURNAMES.__getitem__):
        specimens = named([(g % 2, f"{stains[n]}_{name(g)}_1") for g, n in pairs])
        assert not leaks(specimens, [g for g, _ in pairs])


@pytest.mark.parametrize("style", PLAIN)
def test_plain_names_are_split_by_image(style):
    specimens = named([(c, PLAIN[style](c, n)) for c, n in product(range(2), range(60))])
    assert specimens.groups is None
    assert "by image" in specimens.kept_together


@given(
    st.sampled_from(sorted(set(GROUPED) - {*NEED_MANY, *NOT_FIRST, *WORDS_ONLY, "two plates"})),
    st.lists(st.integers(2, 6), min_size=3, max_size=16),
    st.booleans(),
)
def test_any_number_of_groups_is_kept_whole_or_refused(style, sizes, both_classes):
    pairs = [(g, n) for g, size in enumerate(sizes) for n in range(size)]
    specimens = named([((g + n * both_classes) % 2, GROUPED[style](g, n)) for g, n in pairs])
    if len(sizes) >= 8 or (both_classes and len(sizes) >= 4):
        assert not leaks(specimens, [g for g, _ in pairs])
    else:
        with pytest.raises(UserError, match="too few"):
            leaks(specimens, [])


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("patient{g}_slide{n}_{k}", "patient0, patient1, patient2"),
        ("slide_{g}/field{n}_{k}", "slide_0, slide_1, slide_2"),
        ("plate1_A0{g}_s{n}_w{k}", "plate1_A00"),
        ("IMG_{g}_tile_{n}_{k}", "IMG_0"),
        ("P{g}_{n}{k}", "P0, P1, P2"),
        ("patient1_{g}{n}{k}", "patient1"),
    ],
)
def test_too_few_groups_are_refused_by_name(name, shown):
    rows = [(n % 2, name.format(g=g, n=n, k=k)) for g, n, k in product(range(3), range(8), "01")]
    with pytest.raises(UserError, match=f"{shown}.*too few.*group_pattern.*none"):
        split_specimens(named(rows), DataConfig())


def test_the_coarsest_groups_that_allow_a_split_are_taken():
    def plates(count, **settings):
        places = product(range(count), range(8), range(2))
        return named([(w % 2, f"plate{p}_B{w:02}_s{s}") for p, w, s in places], **settings)

    assert plates(4).kept_together.startswith("The split keeps each of 4 plates together")
    assert "24 wells" in plates(3).kept_together
    assert "not the wider groups" in plates(3).kept_together
    assert "32 wells" in plates(4, folds=5).kept_together


def test_a_patient_is_one_group_whatever_says_the_class_before_it():
    pairs = list(product(range(8), range(6)))
    for words in (CLASSES, ("neg", "pos"), "01"):
        specimens = named([(n % 2, f"{words[n % 2]}_{SURNAMES[g]}_{n}") for g, n in pairs])
        assert set(specimens.groups) == set(SURNAMES[:8])


def test_copies_of_a_few_images_stay_with_them():
    rows = [(c, f"img_{2 * n + c}") for c, n in product(range(2), range(30))]
    specimens = named([*rows, (1, "img_7_flip"), (1, "img_7_aug2")])
    assert len(set(specimens.groups)) == 60
    assert {specimens.groups[33], *specimens.groups[60:]} == {"img_7"}


@pytest.mark.parametrize("style", ["patient", "exported", "crops", "surname", "tcga"])
def test_a_given_split_is_kept_and_cut_by_group_or_refused_if_it_leaks(style):
    pairs = list(product(range(16), range(6)))
    rows, truth = [(g % 2, GROUPED[style](g, n)) for g, n in pairs], [g for g, _ in pairs]
    assert not leaks(named(rows, ["test" if g > 11 else "train" for g in truth]), truth)

    by_image = ["test" if n == 5 else "train" for _, n in pairs]
    with pytest.raises(UserError, match=r"shares 16 .*resplit.*group_pattern"):
        leaks(named(rows, by_image), truth)
    assert not leaks(named(rows, by_image, resplit=True), truth, resplit=True)


def test_given_splits_may_number_their_images_afresh_or_share_a_plate():
    places = list(product(("train", "test"), range(12), range(3)))
    splits, truth = [x for x, _, _ in places], [(x, g) for x, g, _ in places]
    afresh = [(g % 2, f"img_{g}_crop{n}") for _, g, n in places]
    wells = [(g % 2, f"plate{g // 2}_{'AB'[x == 'test']}{g:02}_s{n}") for x, g, n in places]
    for rows in (afresh, wells):
        assert not leaks(named(rows, splits), truth)


WORDS = ("patient", "slide", "img", "cell", "aug", "P", "A01", "s", "0", "1", "٣", "é", "_", "/")


@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.lists(st.sampled_from(WORDS), max_size=6).map("".join)),
        min_size=1,
        max_size=30,
        unique=True,
    ),
    st.randoms(use_true_random=False),
)
def test_any_names_give_the_same_groups_in_any_order(rows, random):
    first, second = named(rows), named(random.sample(rows, len(rows)))
    groups = [dict(zip(x.names, x.groups or (), strict=False)) for x in (first, second)]
    assert groups[0] == groups[1]


def test_a_prefix_does_not_make_a_given_test_split_one_group():
    places = list(product(("train", "test"), range(12), range(3)))
    rows = [(g % 2, f"{x}-{g}_jpg.rf.{digest(x, g, n)}") for x, g, n in places]
    assert len(set(named(rows, [x for x, _, _ in places]).groups)) == 24


@pytest.mark.parametrize("layout", ["folders", "table", "stacks", "frames"])
def test_every_layout_keeps_patients_together_and_says_so(layout, tmp_path):
    random, lines = np.random.default_rng(0), ["file,label"]
    for patient, number in product(range(10), range(3)):
        label, name = CLASSES[patient % 2], f"Patient{patient:02}_{number}"
        folder = tmp_path / ("images" if layout == "table" else label)
        (folder / name if layout == "frames" else folder).mkdir(parents=True, exist_ok=True)
        frames = random.integers(0, 255, (5, 8, 8), dtype=np.uint8)
        if layout == "stacks":
            tifffile.imwrite(folder / f"{name}.tif", frames)
        for led in range(5 if layout == "frames" else layout != "stacks"):
            file = f"{name}/{led}.png" if layout == "frames" else f"{name}.png"
            Image.fromarray(frames[led]).save(folder / file)
        lines.append(f"{name}.png,{label}")
    if layout == "table":
        (tmp_path / "labels.csv").write_text("\n".join(lines))
    source = {"data.source": "led-stacks" if layout in ("stacks", "frames") else "images"}

    found = activeimg.inspect(tmp_path, overrides=source)
    assert found["groups"] == sum(split["groups"] for split in found["splits"].values()) == 10
    assert "10 patients" in found["kept_together"]
    assert f"{found['kept_together']} One is Patient00." in found["notes"]
    for pattern, groups in (("none", None), (r"_(\d)", 3)):
        chosen = activeimg.inspect(tmp_path, overrides=source | {"data.group_pattern": pattern})
        assert chosen["groups"] == groups


def test_a_record_says_what_was_kept_together_even_if_it_stored_no_sentence(folder, tmp_path):
    plain = load_specimens(DataConfig(path=folder))
    for specimens in (plain, replace(plain, groups=tuple("01234567" * 2))):
        record = SplitRecord.of(specimens, split_specimens(specimens, DataConfig()))
        older = {"specimens": record.specimens, "patients": record.patients}
        for content in (vars(record), older):
            (tmp_path / "split.json").write_text(json.dumps(content))
            read = SplitRecord.read(tmp_path / "split.json")
            assert (read, read.kept_together) == (record, specimens.kept_together)
