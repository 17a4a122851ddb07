import json
import re

import numpy as np
import ome_types
import pytest
import tifffile
from instruments import Spy, bench_for, decisions, events, marked_images, paste, results
from PIL import Image
from support import QUICK, bar_images, led_config, read_images

import activeimg
from activeimg import Site, UserError
from activeimg.cli.main import main
from activeimg.hardware.led_map import match_leds
from activeimg.hardware.protocol import Description, Lighting, Region
from activeimg.hardware.records import Record
from activeimg.hardware.scope import ScopeLedsConfig
from activeimg.tasks.led_layout import simulated_array

BARS = bar_images(30, seed=1)[0]
NO_NOISE = {"scope": "virtual", "overrides": {"virtual.noise": False}}


class Field:
    """A camera that looks at one (C, H, W) field under a lamp, and can bin."""

    def __init__(self, field, binning="mean"):
        self.field, self.binning, self.regions, self.levels = field, binning, [], np.zeros(1)

    def describe(self):
        return Description(self.field.shape[1:], 16, channels=len(self.field), binnings=(1, 2, 5))

    def light(self, levels):
        self.levels = levels

    def dark(self):
        self.levels = np.zeros(1)

    def snap(self, region, exposure_ms):
        self.regions.append(region)
        top, left, height, width, n = region
        pixels = self.field[:, top : top + height, left : left + width] * self.levels[0]
        bins = pixels.reshape(3, height // n, n, width // n, n)
        return getattr(bins, self.binning)((2, 4)).round().astype(np.uint16).transpose(1, 2, 0)

    def close(self):
        pass


@pytest.mark.parametrize("early_stop", [True, False])
def test_the_virtual_scope_decides_as_predict_does(
    led_run, marked_run, marked_folder, tmp_path, early_stop
):
    for run, data in ((led_run, BARS), (marked_run, marked_images(marked_folder, 30))):
        out = tmp_path / run.config.sensor.kind
        activeimg.acquire(run, data=data, out=out, early_stop=early_stop, **NO_NOISE)
        expected = activeimg.predict(run, data, early_stop=early_stop, noise=False)
        assert decisions(results(out)) == decisions(expected)
        assert activeimg.replay(run, out) == {"n": 30, "different": []}


@pytest.mark.parametrize(
    "changes",
    [
        {"policy": "full"},
        {"policy": "dpc"},
        {"light__actions": "codebook"},
        {"leds__wavelengths_nm": [630, 470]},
        {"leds__wavelengths_nm": [630, 530, 470], "camera__colour": True},
    ],
    ids=str,
)
def test_so_it_does_for_other_led_runs(bar_folder, tmp_path, changes):
    run = activeimg.train(
        led_config(training__episodes=96, **changes), data=bar_folder, out=tmp_path / "run"
    )
    activeimg.acquire(run, data=BARS[:6], out=tmp_path / "out", **NO_NOISE)
    expected = activeimg.predict(run, BARS[:6], noise=False)
    assert decisions(results(tmp_path / "out")) == decisions(expected)
    confidences = [float(row["confidence"]) for row in results(tmp_path / "out")]
    assert confidences == pytest.approx([x["confidence"] for x in expected], abs=2e-3)


@pytest.mark.parametrize(
    "changes", [{"policy": "low-res"}, {"sensor.scales": 3, "sensor.patch": 3}], ids=str
)
def test_so_it_does_for_other_patch_runs(marked_folder, tmp_path, changes):
    overrides, files = {**QUICK, **changes}, marked_images(marked_folder, 6)
    run = activeimg.train("images", data=marked_folder, out=tmp_path / "run", overrides=overrides)
    activeimg.acquire(run, data=files, out=tmp_path / "out", **NO_NOISE)
    answers, expected = events(tmp_path / "out", "answer"), activeimg.predict(run, files)
    assert decisions(answers) == decisions(expected)
    assert [x["confidence"] for x in answers] == pytest.approx(
        [x["confidence"] for x in expected], abs=1e-5
    )


def test_the_command_replays_the_test_split_and_shows_it_live(led_run, tmp_path, capsys):
    command = ["acquire", str(led_run.folder.path), "--scope", "virtual", "--out", str(tmp_path)]
    assert main([*command, "--live", "--limit", "2"]) == 0
    assert "▀" in capsys.readouterr().err
    assert main(command) == 2
    assert "--resume" in capsys.readouterr().err
    assert main([*command, "--resume", "--json"]) == 0

    rows = results(tmp_path)
    assert json.loads(capsys.readouterr().out)["n"] == len(rows) == activeimg.evaluate(led_run)["n"]
    assert list(rows[0]) == ["file", "label", "confidence", "acquisitions", "actions"]
    assert np.mean([row["file"].startswith(row["label"]) for row in rows]) > 0.9


def test_the_record_holds_valid_frames_and_each_step(marked_run, marked_folder, tmp_path, capsys):
    (file,) = marked_images(marked_folder, 1)
    activeimg.acquire(
        marked_run, scope="virtual", data=file, out=tmp_path, early_stop=False, live=True
    )
    (visit,), frames, steps = (events(tmp_path, x) for x in ("visit", "frame", "decision"))
    ome = ome_types.from_tiff(tmp_path / visit["file"], validate=True)
    (image,) = read_images([file], marked_run.preprocessing).transpose(0, 2, 3, 1)

    assert len(ome.images) == len(frames) >= 5
    assert ome.images[0].pixels.planes[0].exposure_time == 10
    assert (frames[-1]["purpose"], frames[-1]["levels"]) == ("check", {})
    for number, frame in enumerate(frames[:-1]):
        top, left, height, width, _ = frame["region"]
        pixels = tifffile.imread(tmp_path / visit["file"], series=number)
        assert np.array_equal(pixels, image[top : top + height, left : left + width])
        assert set(frame["call_ms"]) == {"light", "snap", "dark"}
    for step in steps:
        assert np.argmax(step["action_probabilities"]) == step["choice"]
        assert sum(step["class_probabilities"]) == pytest.approx(1)
        assert step["decision_ms"] > 0
    assert "Belief" in capsys.readouterr().err


def test_replay_notices_other_frames_and_another_run(led_run, marked_run, tmp_path, monkeypatch):
    activeimg.acquire(led_run, scope="virtual", data=BARS[:3], out=tmp_path)
    read = Record.read_frames
    monkeypatch.setattr(Record, "read_frames", lambda x, file: read(x, file.replace("0.", "1.")))
    assert activeimg.replay(led_run, tmp_path) == {"n": 3, "different": ["0"]}
    assert main(["replay", str(led_run.folder.path), str(tmp_path)]) == 1
    with pytest.raises(UserError, match="not acquired by"):
        activeimg.replay(marked_run, tmp_path)


def test_a_killed_job_resumes_and_overwrites_nothing(led_run, tmp_path):
    job = {"scope": "virtual", "data": BARS[:4], "out": tmp_path}
    activeimg.acquire(led_run, **job, limit=3)
    log = (tmp_path / "log.jsonl").read_bytes()
    (tmp_path / "log.jsonl").write_bytes(log[: log.rindex(b'"label"')])  # in the third answer
    before = {file: file.read_bytes() for file in tmp_path.glob("frames/*")}

    with pytest.raises(UserError, match="another list_of_specimens"):
        activeimg.acquire(led_run, **job | {"data": BARS[:5]}, resume=True)
    assert activeimg.acquire(led_run, **job, resume=True)["n"] == 4
    assert [row["file"] for row in results(tmp_path)] == ["0", "1", "2", "3"]
    assert all(file.read_bytes() == content for file, content in before.items())
    assert len(list(tmp_path.glob("frames/0*"))) == 5
    assert activeimg.replay(led_run, tmp_path) == {"n": 4, "different": []}


def test_a_folder_of_other_files_is_refused(led_run, tmp_path):
    (tmp_path / "results.csv").write_text("mine", encoding="utf-8")
    with pytest.raises(UserError, match="not an empty folder"):
        activeimg.acquire(led_run, scope="virtual", out=tmp_path, resume=True)


@pytest.mark.parametrize("binning", ["software", "mean", "sum"])
def test_boxes_of_a_table_are_read_from_a_finer_camera(
    marked_run, marked_folder, tmp_path, binning
):
    images = read_images(marked_images(marked_folder, 3), marked_run.preprocessing)
    corners = [(0, 10), (50, 20), (100, 0)]
    field = paste(images.repeat(2, 2).repeat(2, 3).astype(np.uint16) * 8, (140, 90), corners)
    rows = "".join(f"=cell {n};{top};{left};40;60\r\n" for n, (top, left) in enumerate(corners))
    (tmp_path / "boxes.csv").write_text(
        f"Slide 4\n\nName;Top;Left;Height;Width\n{rows}", "utf-8-sig"
    )
    camera = Field(field, "sum" if binning == "sum" else "mean")
    scope = {"camera": {"white_count": 8 * 255, "binning": binning}}

    job = {"positions": tmp_path / "boxes.csv", "out": tmp_path / "out", "early_stop": False}
    activeimg.acquire(marked_run, scope=scope, instrument=camera, **job)

    rows = results(tmp_path / "out")
    assert decisions(rows) == decisions(activeimg.predict(marked_run, images, early_stop=False))
    assert rows[0]["file"] == "'=cell 0"
    assert {region.binning for region in camera.regions} == (
        {1} if binning == "software" else {2, 5}
    )


def test_a_detectors_exposure_is_counted(marked_run, marked_folder, tmp_path):
    images = read_images(marked_images(marked_folder, 2), marked_run.preprocessing)
    camera = Field(paste(images.astype(np.uint16), (50, 70), [(3, 5), (28, 39)]))

    def detector(frame):
        assert frame.shape == (50, 70, 3)
        return [(3, 5, 20, 30), np.array([28.0, 39, 20, 30]), (40, 60, 20, 30)]

    scope = {"camera": {"white_count": 255}}
    totals = activeimg.acquire(
        marked_run, scope=scope, instrument=camera, detector=detector, out=tmp_path
    )

    *inside, at_the_edge = results(tmp_path)
    assert decisions(inside) == decisions(activeimg.predict(marked_run, images))
    assert at_the_edge["label"] == "unreadable"
    assert (totals["finding_exposures"], totals["exposures"]) == (1, len(camera.regions))
    assert activeimg.replay(marked_run, tmp_path) == {"n": 3, "different": []}


def test_leds_are_matched_by_position_whatever_their_order(led_run, tmp_path):
    instrument, arguments = bench_for(led_run, BARS[:4])
    order = np.random.default_rng(0).permutation(9)
    lighting = Lighting(10, 256, sines=np.vstack([led_run.task.leds.sines[order], [[0.6, 0]]]))
    spy, show = Spy(instrument, lighting=lighting), instrument.light
    instrument.light = lambda levels: show(levels[:9][order.argsort()])

    activeimg.acquire(led_run, instrument=spy, out=tmp_path, early_stop=False, **arguments)
    expected = activeimg.predict(led_run, BARS[:4], early_stop=False, noise=False)
    assert decisions(results(tmp_path)) == decisions(expected)


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ({"lighting": Lighting(8, 256)}, "9 LEDs and the instrument 8"),
        (
            {"lighting": Lighting(9, 256, sines=np.linspace(0, 0.3, 18).reshape(9, 2))},
            "no light of its own",
        ),
        ({"lighting": Lighting(9, 2)}, "16 brightness levels"),
        ({"lighting": Lighting(27, 256, colours=3)}, "1 colour"),
        ({"lighting": Lighting(9, 256, wavelengths_nm=(625,))}, r"500.0\] nm.*625"),
        ({"channels": 3}, "colour channel"),
        ({"frame": (512, 512)}, r"camera\.field"),
        ({"bit_depth": 12}, "12 bits"),
        ({"pixel_um": 0.7}, "pixels are 1 µm"),
        ({"has_stage": False}, "no stage"),
    ],
)
def test_an_instrument_that_does_not_suit_the_run_is_refused_in_the_dark(
    led_run, tmp_path, described, message
):
    instrument, arguments = bench_for(led_run, BARS[:1])
    spy = Spy(instrument, **described)
    with pytest.raises(UserError, match=message):
        activeimg.acquire(led_run, instrument=spy, out=tmp_path / "out", **arguments)
    assert "light" not in spy.calls
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("pixel_um", [0.65, 0.4, 1 / 0.65])
def test_a_scale_is_advised_only_if_it_then_works(led_run, tmp_path, pixel_um):
    def acquire(**camera):
        instrument, arguments = bench_for(led_run, BARS[:6])
        snap, scope = instrument.snap, arguments["scope"].model_dump()
        frame = round(12 / pixel_um), round(16 / pixel_um)

        def resampled(region, exposure_ms):
            counts = Image.fromarray(snap(Region(0, 0, 12, 16), exposure_ms) - np.float32(100))
            counts = np.array(counts.resize(frame[::-1], Image.Resampling.BOX)) * pixel_um**2
            return np.rint(counts + 100).astype(np.uint16)

        instrument.snap = resampled
        scope["camera"] |= camera
        scope["leds"]["photons_per_ms"] *= pixel_um**2
        spy = Spy(instrument, frame=frame, pixel_um=pixel_um)
        activeimg.acquire(led_run, instrument=spy, out=tmp_path, **arguments | {"scope": scope})

    with pytest.raises(UserError, match="train for this camera") as refusal:
        acquire(scale=None)
    advice = re.search(r"camera\.scale\D*([\d.]+)", str(refusal.value))
    assert bool(advice) == (pixel_um < 1)
    if advice:
        acquire(scale=float(advice[1]))
        assert [row["label"] for row in results(tmp_path)] == ["across", "down"] * 3


def test_a_patch_run_reads_a_coarser_camera(marked_run, marked_folder, tmp_path):
    (file,) = marked_images(marked_folder, 1)
    with Image.open(file) as image:
        field = np.array(image.resize((20, 13), Image.Resampling.BOX)).transpose(2, 0, 1)
    scope = {"camera": {"field": "centre", "scale": 0.65, "white_count": 255}}
    activeimg.acquire(marked_run, scope=scope, instrument=Field(field), out=tmp_path)
    assert results(tmp_path)[0]["label"] == file.parent.name


def test_a_patch_run_needs_the_scale_of_a_deeper_camera(marked_run, tmp_path):
    with pytest.raises(UserError, match=r"camera\.white_count"):
        activeimg.acquire(
            marked_run, scope={}, instrument=Field(np.ones((3, 20, 30))), out=tmp_path
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("virtual: {}\ncamera: {exposure: 3}", "camera.exposure_ms"),
        ("virtual:\nlimits: {x_um: [5, 1]}", "lower limit first"),
        ("camera: {scale: 2}", "names no devices"),
        ("instrument: missing.py:Scope", "file that exists"),
        ("virtual:\ncalibration: none.npz", "activeimg calibrate"),
    ],
)
def test_a_mistake_in_a_scope_file_is_explained(led_run, tmp_path, text, message):
    (tmp_path / "scope.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        activeimg.acquire(led_run, scope=tmp_path / "scope.yaml", out=tmp_path / "out")


def test_positions_may_be_in_millimetres(led_run, tmp_path):
    (tmp_path / "places.csv").write_text("X (mm),Y (mm)\n2,0\n1,0\n", encoding="utf-8")
    activeimg.acquire(
        led_run, data=BARS[:2], positions=tmp_path / "places.csv", out=tmp_path / "out", **NO_NOISE
    )
    assert [row["label"] for row in results(tmp_path / "out")] == ["down", "across"]
    with pytest.raises(UserError, match="not within the camera"):
        boxed = [Site("a", box=(0, 0, 99, 9))]
        activeimg.acquire(led_run, positions=boxed, out=tmp_path / "other", **NO_NOISE)


def test_colours_are_matched_by_wavelength():
    config = led_config(leds__wavelengths_nm=[470, 630])
    leds = simulated_array(config)
    lighting = Lighting(27, 256, 3, leds.sines[:9], wavelengths_nm=(625, 525, 470))
    lights = match_leds(config, leds, lighting, ScopeLedsConfig(), None)
    assert lights.tolist() == [*range(18, 27), *range(9)]
    unplaced = Lighting(18, 256, 2, wavelengths_nm=(625, 470))
    lights = match_leds(config, leds, unplaced, ScopeLedsConfig(), np.arange(18))
    assert lights.tolist() == [*range(9, 18), *range(9)]


def test_a_part_of_the_camera_needs_its_scale(marked_run, tmp_path):
    scope = {"camera": {"field": "centre", "white_count": 255}}
    with pytest.raises(UserError, match=r"camera\.scale"):
        activeimg.acquire(
            marked_run, scope=scope, instrument=Field(np.ones((3, 90, 90))), out=tmp_path
        )
