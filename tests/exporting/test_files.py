"""The description, the table, and what an export may replace."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from exporting.lively_runs import measured_run, patch_run, simulated_run
from exporting.numpy_instruments import MANUAL

import activeimg
from activeimg.runs.export_folder import ExportFolder

pytestmark = pytest.mark.usefixtures("unconverted")


def exported(run):
    """The description, and the table's rows if there is one."""
    files = {Path(file).name: Path(file) for file in activeimg.export(run)["files"]}
    lines = files["sequence.csv"].read_text("utf-8").splitlines() if "sequence.csv" in files else []
    return json.loads(files["agent.json"].read_bytes()), list(csv.DictReader(lines))


def sequence(run, specimens):
    (actions,) = {tuple(x["actions"]) for x in activeimg.predict(run, specimens, early_stop=False)}
    return list(actions)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_table_of_fixed_patches_holds_the_preview_and_each_scale(tmp_path):
    run, images = patch_run(tmp_path, policy="fixed", sensor__scales=2, sensor__preview=[3, 4])
    about, rows = exported(run)

    expected = [["1", "preview", "0", "0", "14", "19", "3", "4"]]
    for number, name in enumerate(sequence(run, images)[1:], start=2):
        top, left = map(int, name[1:].split("c"))
        expected.append([*map(str, (number, name, top, left, 4, 4, 4, 4))])
        expected.append([*map(str, (number, name, top - 2, left - 2, 8, 8, 4, 4))])
    assert [list(row.values()) for row in rows] == expected
    assert (about["budget"], about["unit"], about["field"]) == (3, "uint8 levels", [1, 14, 19])
    assert about["stop"]["confidence"] == run.stop_rule.confidence
    assert all(f"`{key}`" in MANUAL.read_text("utf-8") for key in about)


@pytest.mark.parametrize("policy", ["fixed", "dpc", "dark-field"])
def test_the_table_of_patterns_holds_the_levels_that_predict_reports(policy, tmp_path):
    run, images = simulated_run(tmp_path, policy=policy)
    _, rows = exported(run)

    lit = [[f"{n}:{row[f'led{n}']}" for n in range(9) if row[f"led{n}"] != "0"] for row in rows]
    assert list(map("+".join, lit)) == [row["action"] for row in rows] == sequence(run, images)
    assert [float(row["dose"]) for row in rows] == [20] * 3


def test_a_pattern_named_like_a_formula_stays_text(tmp_path):
    own = {"light__codebook": [], "light__patterns": {"=1+1": {0: 1, 4: 3}}}
    run, images = simulated_run(tmp_path, policy="fixed", light__actions="codebook", **own)
    about, rows = exported(run)

    assert sequence(run, images) == ["=1+1"] * 3
    assert [(row["action"], row["led0"], row["led4"]) for row in rows] == [("'=1+1", "5", "15")] * 3
    (action,) = about["actions"]
    assert (action["name"], action["levels"]) == ("=1+1", [5, 0, 0, 0, 15, 0, 0, 0, 0])


def test_leds_are_described_colour_by_colour(tmp_path):
    run, _ = simulated_run(tmp_path, leds__wavelengths_nm=[630, 470], stop__rule="learned")
    about, rows = exported(run)

    grid = [[x, y, 60] for y in (-9, 0, 9) for x in (-9, 0, 9)]
    assert [led["position_mm"] for led in about["leds"]] == grid * 2
    assert [about["wavelengths_nm"][x["colour"]] for x in about["leds"]] == [630] * 9 + [470] * 9
    assert about["stop"] == {"rule": "learned", "confidence": None, "cost": run.stop_rule.cost}
    assert (about["dose"], about["actions"], rows) == (20, None, [])
    keys = [*about, *about["camera"], *about["leds"][0], *about["graphs"]["step"]["outputs"]]
    assert all(f"`{key}`" in MANUAL.read_text("utf-8") for key in keys)


def test_a_dropped_frame_has_no_led(tmp_path):
    about, _ = exported(measured_run(tmp_path)[0])

    assert [led["stack_frame"] for led in about["leds"]] == list(range(1, 9))
    assert about["leds"][0]["position_mm"] == [0, -9, 60]
    np.testing.assert_allclose(about["leds"][0]["na"], [0, -9 / np.hypot(9, 60)])


def test_a_new_export_leaves_nothing_of_an_earlier_one(tmp_path):
    out = tmp_path / "out"
    activeimg.export(patch_run(tmp_path / "fixed", policy="fixed")[0], out=out)
    (out / "notes.txt").write_bytes(b"mine")
    assert {"step.onnx", "sequence.csv"} < set(contents(out))

    activeimg.export(patch_run(tmp_path / "full", policy="full")[0], out=out)

    assert set(contents(out)) == {"agent.json", "start.onnx", "notes.txt"}


@pytest.mark.parametrize("after_an_export", [False, True])
@pytest.mark.parametrize("name", ["agent.json", "step.onnx", "sequence.csv"])
def test_a_foreign_or_edited_file_is_kept(name, after_an_export, tmp_path):
    folder, files = ExportFolder(tmp_path), {"step.onnx": b"graph", "sequence.csv": b"table"}
    if after_an_export:
        folder.write({}, files)
    (tmp_path / name).write_bytes(b'{"mine": true}')
    before = contents(tmp_path)

    with pytest.raises(activeimg.UserError, match=f"{name} is not as an earlier export left it"):
        folder.write({}, files)

    assert contents(tmp_path) == before


@pytest.mark.parametrize("finished_moves", range(3))
def test_an_interrupted_export_mixes_nothing_and_can_be_repeated(
    finished_moves, tmp_path, monkeypatch
):
    folder, new = ExportFolder(tmp_path), {"start.onnx": b"new", "step.onnx": b"new"}
    folder.write({}, dict.fromkeys([*new, "sequence.csv"], b"old"))
    moves = [Path.replace] * finished_moves

    def move(source, target):
        if not moves:
            raise KeyboardInterrupt
        moves.pop()(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", move)
        folder.write({}, new)

    assert b"old" not in contents(tmp_path).values()
    folder.write({}, new)
    assert set(contents(tmp_path)) == {"agent.json", *new}


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "agent.onnx").touch()
    with pytest.raises(activeimg.UserError, match="Give --out a folder"):
        ExportFolder(tmp_path / "agent.onnx").write({}, {})


@pytest.mark.parametrize("package", ["onnx", "onnxscript", "onnxruntime"])
def test_a_missing_package_names_the_extra(package, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(activeimg.UserError, match=rf'{package}: pip install "activeimg\[export\]"'):
        activeimg.export(tmp_path)
