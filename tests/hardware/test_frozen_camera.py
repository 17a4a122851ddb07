"""A camera that hands over old frames gives no answers, and its specimens can be done again."""

import numpy as np
import pytest
from instruments import bench_for, decisions, events, marked_images, results
from support import bar_images

import activeimg
from activeimg import DeviceError
from activeimg.cli.main import main

OWN_SCOPE = """
import numpy as np
from activeimg.hardware.protocol import Description, Lighting

class Scope:
    frame = np.random.default_rng(0).integers(0, 20, (20, 30, 3), dtype=np.uint8)
    frame[4:12, 4:12] = 255, 0, 0
    light = dark = move = close = lambda *_: None

    def describe(self):
        return Description((20, 30), 8, Lighting(1, 2), channels=3, has_stage=True)

    def snap(self, region, exposure_ms):
        top, left, height, width, _ = region
        return self.frame[top : top + height, left : left + width]
"""


class Freezing:
    """From one specimen on, each region keeps the frame that it last gave under light."""

    def __init__(self, instrument, at):
        self.instrument, self.at, self.moves, self.kept = instrument, at, 0, {}

    def __getattr__(self, name):
        return getattr(self.instrument, name)

    def move(self, *position):
        self.moves += 1
        self.instrument.move(*position)

    def snap(self, region, exposure_ms):
        frame = self.instrument.snap(region, exposure_ms)
        if self.moves > self.at:
            return self.kept.setdefault(region, frame)
        if self.instrument.levels.any():
            self.kept[region] = frame
        return frame


@pytest.mark.parametrize("at", [0, 1, 4])
@pytest.mark.parametrize("noise", [False, True])
def test_no_old_frame_becomes_an_answer_and_a_resume_redoes_them(
    marked_run, marked_folder, tmp_path, at, noise
):
    images = marked_images(marked_folder, 10)
    instrument, job = bench_for(marked_run, images, noise=noise)
    totals = activeimg.acquire(marked_run, instrument=Freezing(instrument, at), out=tmp_path, **job)
    expected = activeimg.predict(marked_run, images)
    labels = [row["label"] for row in results(tmp_path)]
    assert labels[at:] == ["unreadable"] * (10 - at)
    assert all(x in (y["label"], "unreadable") for x, y in zip(labels, expected, strict=True))
    assert (totals["n"], totals["frozen"]) == (10, labels.count("unreadable"))
    assert not any(x["levels"] for x in events(tmp_path, "frame") if x["key"].endswith("9"))
    assert activeimg.replay(marked_run, tmp_path) == {"n": 10, "different": []}

    totals = activeimg.acquire(marked_run, instrument=instrument, out=tmp_path, resume=True, **job)
    assert (totals["n"], totals["unreadable"]) == (10, 0)
    assert [row["label"] for row in results(tmp_path)] == [x["label"] for x in expected]
    assert activeimg.replay(marked_run, tmp_path) == {"n": 10, "different": []}


def test_one_buffer_at_every_position_fails_the_command(marked_run, tmp_path, capsys):
    (tmp_path / "own.py").write_text(OWN_SCOPE, encoding="utf-8")
    scope = "instrument: own.py:Scope\nlimits: {x_um: [0, 9000], y_um: [0, 9000]}"
    (tmp_path / "scope.yaml").write_text(scope, encoding="utf-8")
    table = "x,y\n" + "".join(f"{100 * n},0\n" for n in range(40))
    (tmp_path / "slide.csv").write_text(table, encoding="utf-8")
    files = [f"--{x}={tmp_path / y}" for x, y in (("scope", "scope.yaml"), ("out", "out"))]
    files.append(f"--positions={tmp_path / 'slide.csv'}")
    assert main(["acquire", str(marked_run.folder.path), *files]) == 1
    assert "frozen for 40" in capsys.readouterr().out
    assert [row["label"] for row in results(tmp_path / "out")] == ["unreadable"] * 40

    job = {"scope": tmp_path / "scope.yaml", "out": tmp_path / "in view"}
    assert activeimg.acquire(marked_run, **job)["frozen"] == 1
    with pytest.raises(DeviceError, match="frozen"):
        activeimg.acquire(marked_run, **job | {"out": tmp_path / "found"}, detector=lambda _: [])


def test_alike_specimens_on_a_noiseless_instrument_are_no_frozen_camera(
    marked_run, marked_folder, tmp_path
):
    images = marked_images(marked_folder, 1) * 5
    activeimg.acquire(
        marked_run, scope={"virtual": {"noise": False}}, data=images, out=tmp_path, early_stop=False
    )
    assert decisions(results(tmp_path)) == decisions(
        activeimg.predict(marked_run, images, early_stop=False)
    )


def test_leds_give_neither_answers_nor_stacks_from_a_frozen_camera(led_run, tmp_path):
    for command in (activeimg.acquire, activeimg.collect):
        instrument, job = bench_for(led_run, bar_images(6, seed=1)[0], noise=True)
        out = tmp_path / command.__name__
        totals = command(led_run, instrument=Freezing(instrument, 3), out=out, **job)
        assert (totals["n"], totals["frozen"]) == (6, 3)
    assert len(list(out.glob("unlabelled/*"))) == 3
    assert np.array_equal(
        [x["label"] == "unreadable" for x in results(tmp_path / "acquire")], np.arange(6) >= 3
    )
