"""A damaged record is refused and left as it is, and one whose job was killed goes on."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from instruments import results
from support import QUICK

import activeimg
from activeimg import UserError
from activeimg.hardware.records import Record
from activeimg.hardware.virtual import VirtualScope

HERE = Path(__file__).parent
STORED = HERE.parent / "runs" / "format-2"
CELLS = np.load(STORED / "cells.npy")
FRAMES = "frames/000001.ome.tif"


@pytest.fixture(scope="module")
def run():
    return activeimg.load_run(STORED / "run")


def copy_of(version, folder):
    return shutil.copytree(HERE / f"format-{version}", folder / "record")


def resume(run, out, **options):
    return activeimg.acquire(run, scope="virtual", data=CELLS, out=out, resume=True, **options)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_refused(folder, *commands):
    before = contents(folder)
    for command in commands:
        with pytest.raises(UserError, match="damaged"):
            command()
    assert contents(folder) == before


def spoil(file, how):
    content = file.read_bytes()
    middle, lines = len(content) // 2, content.splitlines(keepends=True)
    file.unlink()
    if how != "missing":
        spoilt = {
            "emptied": b"",
            "halved": content[:middle],
            "half the lines": b"".join(lines[: len(lines) // 2]),
            "zeroed": bytes(len(content)),
            "garbled": content[:8] + b"\xfe" * 16 + content[24:],
            "garbled at the end": content[:-30] + b"\xfe" * 30,
            "of another shape": b"[]\n",
        }
        file.write_bytes(spoilt[how])


WAYS = ["missing", "emptied", "halved", "zeroed", "garbled", "garbled at the end"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_record_replays_and_resumes(run, tmp_path, version):
    record = copy_of(version, tmp_path)
    rows = results(record)
    assert activeimg.replay(run, record) == {"n": 3, "different": []}
    assert resume(run, record)["n"] == 3
    assert results(record) == rows


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("file", "how"),
    [
        *((file, how) for file in ("log.jsonl", "record.json", FRAMES) for how in WAYS),
        ("log.jsonl", "half the lines"),
        ("log.jsonl", "of another shape"),
        ("record.json", "of another shape"),
    ],
)
def test_damage_is_refused_and_nothing_is_discarded(run, tmp_path, version, file, how):
    record = copy_of(version, tmp_path)
    spoil(record / file, how)
    assert_refused(record, lambda: activeimg.replay(run, record), lambda: resume(run, record))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("also", ["frames", "results.csv"])
def test_either_the_frames_or_the_results_show_that_the_log_is_gone(run, tmp_path, version, also):
    record = copy_of(version, tmp_path)
    for name in ("log.jsonl", also):
        (record / name).rename(tmp_path / name)
    assert_refused(record, lambda: activeimg.replay(run, record), lambda: resume(run, record))


@given(st.sampled_from(["log.jsonl", "record.json", FRAMES]), st.data())
def test_no_changed_digit_goes_unnoticed(run, tmp_path_factory, file, data):
    record = copy_of(2, tmp_path_factory.mktemp("changed"))
    content = bytearray((record / file).read_bytes())
    if file == "log.jsonl":  # the line that a kill tore says nothing
        start = content.index(b'\n{"event": "start"')
    else:
        start = content.find(b'"command"') + 1
    # The first of each number, as a float's last can change and leave its value
    digits = [x.start() for x in re.compile(rb"(?<![\d.])[0-8]").finditer(content, start)]
    place = data.draw(st.sampled_from(digits))
    content[place] += 1
    (record / file).write_bytes(content)
    assert_refused(record, lambda: activeimg.replay(run, record))


def test_no_lost_or_repeated_line_goes_unnoticed(run, tmp_path):
    resume(run, tmp_path)
    lines = (tmp_path / "log.jsonl").read_bytes().splitlines(keepends=True)
    for n in range(len(lines) - 1):
        for kept in (lines[:n], lines[:n] + lines[n + 1 :], lines[: n + 1] + lines[n:]):
            (tmp_path / "log.jsonl").write_bytes(b"".join(kept))
            assert_refused(tmp_path, lambda: activeimg.replay(run, tmp_path))


def test_every_reader_refuses_damage(marked_folder, tmp_path):
    job = {"data": marked_folder, "policy": "random", "overrides": QUICK}
    run, record = activeimg.train("images", out=tmp_path / "run", **job), tmp_path / "record"
    activeimg.acquire(run, scope="virtual", out=record, explore=True, limit=4)
    offline = {"learner": "offline", "offline": {"records": record, "logged_by": run.folder.path}}
    readers = (
        lambda: activeimg.estimate(run, record, logged_by=run),
        lambda: activeimg.train(
            run.folder.config, policy="adaptive", out=tmp_path / "learned", overrides=offline
        ),
    )
    for file in (record / "log.jsonl", record / "record.json", record / FRAMES):
        content = file.read_bytes()
        for how in ("missing", "halved"):
            spoil(file, how)
            assert_refused(record, *readers)
            file.write_bytes(content)


def test_collect_refuses_to_resume_a_damaged_record(led_run, tmp_path):
    job = {"scope": "virtual", "out": tmp_path, "limit": 3}
    activeimg.collect(led_run, **job)
    spoil(tmp_path / "log.jsonl", "half the lines")
    assert_refused(tmp_path, lambda: activeimg.collect(led_run, **job, resume=True))


def test_a_lost_calibration_is_not_replaced_by_todays(led_run, tmp_path):
    scope = {"virtual": {}, "calibration": str(tmp_path / "scope.npz")}
    job = {"scope": scope, "out": tmp_path / "out", "limit": 1}
    activeimg.calibrate(led_run, scope=scope)
    activeimg.acquire(led_run, **job)
    spoil(tmp_path / "out" / "calibration.npz", "missing")
    assert_refused(tmp_path, lambda: activeimg.acquire(led_run, **job, resume=True))


def test_a_job_that_is_killed_at_any_write_resumes(run, tmp_path, monkeypatch):
    """The folder is copied as a kill would leave it: before each write, and half way through."""
    out, write, killed = tmp_path / "out", Record.write, []

    def watched(record, *written):
        before = record.log.read_bytes()
        killed.append(shutil.copytree(out, tmp_path / f"before-{len(killed)}"))
        write(record, *written)
        killed.append(shutil.copytree(out, tmp_path / f"within-{len(killed)}"))
        after = record.log.read_bytes()
        (killed[-1] / "log.jsonl").write_bytes(
            after[: len(after) - (len(after) - len(before)) // 9]
        )

    with monkeypatch.context() as patch:
        patch.setattr(Record, "write", watched)
        resume(run, out, limit=2, overrides={"virtual.noise": False})
    assert len(killed) > 20
    for record in killed:
        resume(run, record, limit=2, overrides={"virtual.noise": False})
        assert results(record) == results(out)
        assert activeimg.replay(run, record) == {"n": 2, "different": []}


@pytest.mark.parametrize("room", [4500, 6000, 7500])
def test_a_job_that_filled_the_disk_resumes(run, tmp_path, room):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            resume(run, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert resume(run, tmp_path)["n"] == 3
    assert activeimg.replay(run, tmp_path) == {"n": 3, "different": []}


def test_a_torn_record_of_format_one_resumes_on_an_array_with_a_limit(run, tmp_path, monkeypatch):
    record = copy_of(1, tmp_path)
    log = (record / "log.jsonl").read_bytes()
    (record / "log.jsonl").write_bytes(log[: log.rindex(b'"label"')])  # in the third answer
    describe = VirtualScope.describe

    def limited(scope):
        lighting = replace(describe(scope).lighting, max_total_level=1900)
        return replace(describe(scope), lighting=lighting)

    monkeypatch.setattr(VirtualScope, "describe", limited)
    assert resume(run, record)["n"] == len(results(record)) == 3
    assert "2" not in activeimg.replay(run, record)["different"]
