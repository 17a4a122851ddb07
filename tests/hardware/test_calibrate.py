import numpy as np
import ome_types
import pytest
from instruments import Spy, bench_for, events, results
from support import QUICK, bar_images, led_config

import activeimg
from activeimg import DeviceError, UserError
from activeimg.cli.main import main
from activeimg.data import DataConfig, read_stacks
from activeimg.hardware.records import Record

BARS = bar_images(6, seed=1)[0]
UNEVEN = {"gain": 0.4, "vignetting": 0.4, "led_brightness": 0.4}


def collected(run, folder, name, **scope):
    activeimg.collect(run, scope=scope, data=BARS[:2], out=folder / name, dose=3000)
    files = sorted((folder / name / "unlabelled").iterdir())
    return np.array(list(read_stacks(files, DataConfig(source="led-stacks"))))


def test_calibration_undoes_uneven_light_and_leds(led_run, tmp_path):
    scope = {
        "virtual": UNEVEN,
        "calibration": str(tmp_path / "scope.npz"),
        "limits": {"exposure_ms": [0, 1e5], "light_ms": 1e6},
    }
    found = activeimg.calibrate(led_run, scope=scope, time_stage=True)
    activeimg.calibrate(led_run, scope=scope, slide="diffuser")
    assert found["bright_field"] == [1, 3, 4, 5, 7]
    assert found["dark_counts"] == pytest.approx(100, abs=0.2)
    assert set(found["call_ms"]) == {"light", "snap", "dark", "move"}

    quiet = {"virtual": UNEVEN | {"noise": False}}
    truth = collected(led_run, tmp_path, "true", virtual={"noise": False})
    raw, corrected = (
        collected(led_run, tmp_path, "raw", **quiet),
        collected(led_run, tmp_path, "fixed", **scope | quiet),
    )
    for led in range(9):
        assert np.abs(raw[:, led] - truth[:, led]).max() > 0.3 * truth[:, led].max()
        assert np.abs(corrected[:, led] - truth[:, led]).max() < 0.03 * truth[:, led].max()

    activeimg.acquire(led_run, scope=scope, data=BARS, out=tmp_path / "out", early_stop=False)
    assert [row["label"] for row in results(tmp_path / "out")] == ["across", "down"] * 3
    (tmp_path / "scope.npz").unlink()
    assert activeimg.replay(led_run, tmp_path / "out") == {"n": 6, "different": []}


@pytest.mark.parametrize(
    ("mirror", "rotation"), [(True, 0), (False, 90), (False, 180), (True, 270)]
)
def test_a_turned_array_is_noticed_and_the_advice_corrects_it(led_run, tmp_path, mirror, rotation):
    virtual = {"led_mirror": mirror, "led_rotation_deg": rotation}
    scope = {"virtual": virtual, "calibration": str(tmp_path / "scope.npz")}
    activeimg.calibrate(led_run, scope=scope)
    advice = f"leds.mirror: {str(mirror).lower()} and leds.rotation_deg: {rotation} "
    with pytest.raises(UserError, match=advice):
        activeimg.calibrate(led_run, scope=scope, slide="target")

    leds = {"mirror": mirror, "rotation_deg": rotation}
    assert (
        activeimg.calibrate(led_run, scope=scope | {"leds": leds}, slide="target")["mirror"]
        == mirror
    )
    truth = collected(led_run, tmp_path, "true", virtual={"noise": False})
    mapped = collected(led_run, tmp_path, "mapped", virtual=virtual | {"noise": False}, leds=leds)
    assert np.allclose(mapped, truth, atol=1e-3)


def test_an_array_off_centre_or_without_light_is_refused(led_run, tmp_path):
    out = tmp_path / "scope.npz"
    with pytest.raises(UserError, match=r"off centre by 2\.\d+ to 7\.\d+ mm in x"):
        activeimg.calibrate(led_run, scope={"virtual": {"led_shift_mm": [5, 0]}}, out=out)
    with pytest.raises(UserError, match="sees no light"):
        activeimg.calibrate(led_run, scope={"virtual": {"gain": 0}}, out=out)
    assert not out.exists()


def test_a_patch_run_is_flat_fielded(marked_run, tmp_path, capsys):
    command = [
        "calibrate",
        str(marked_run.folder.path),
        "--scope",
        "virtual",
        "--virtual.vignetting",
        "0.5",
    ]
    assert main([*command, "--out", str(tmp_path / "lamp.npz")]) == 0
    assert "flat field 0.6" in capsys.readouterr().out


def test_collect_then_train_then_acquire_on_one_instrument(bar_folder, tmp_path):
    optics = led_config(data__path=str(bar_folder)).model_dump(mode="json")
    (tmp_path / "optics.yaml").write_text(str(optics).replace("None", "null"), encoding="utf-8")
    scope = tmp_path / "scope.yaml"
    scope.write_text(
        "virtual: {config: optics.yaml, gain: 3, vignetting: 0.3, led_brightness: 0.3}\n"
        "calibration: scope.npz",
        encoding="utf-8",
    )
    activeimg.calibrate("led-stacks", scope=scope)
    activeimg.calibrate("led-stacks", scope=scope, slide="diffuser")
    places = [
        activeimg.Site(f"n/{n}", (1000.0 * n, 0), label=["across", "down"][n > 100])
        for n in range(60, 140)
    ]
    job = {"scope": scope, "positions": places, "out": tmp_path / "collected"}
    activeimg.collect("led-stacks", **job, limit=5)
    exposures = activeimg.collect("led-stacks", **job, resume=True)["exposures"]
    assert exposures == 80 * (9 + 1) + 2  # each job proves its camera with one dark frame
    assert ome_types.from_tiff(next(tmp_path.glob("collected/stacks/down/*")), validate=True).images

    overrides = {**QUICK, "training.episodes": 3000, "light.dose": 50}
    run = activeimg.train(
        "led-stacks",
        data=tmp_path / "collected" / "stacks",
        out=tmp_path / "run",
        overrides=overrides,
    )
    unseen = [
        activeimg.Site(name, (1000.0 * (n + first), 0))
        for name, first in (("across", 1), ("down", 150))
        for n in range(15)
    ]
    activeimg.acquire(run, scope=scope, positions=unseen, out=tmp_path / "out")

    assert activeimg.inspect(tmp_path / "collected" / "stacks")["leds"] == 9
    with pytest.raises(UserError, match="is a record"):
        activeimg.train("led-stacks", data=tmp_path / "collected", out=tmp_path / "other")
    assert run.preprocessing.clear_level == 1
    assert np.mean([row["file"] == row["label"] for row in results(tmp_path / "out")]) > 0.9
    assert events(tmp_path / "out", "frame")[0]["frame_dose"] == pytest.approx(50)


def test_collect_retakes_saturated_frames_and_refuses_a_label_that_is_a_path(led_run, tmp_path):
    job = {
        "scope": {
            "virtual": {"noise": False},
            "limits": {"exposure_ms": [0, 1e6], "light_ms": 1e9},
        },
        "data": BARS[:1],
    }
    totals = activeimg.collect(led_run, **job, dose=40_000, label="bar", out=tmp_path / "bright")
    (stack,) = read_stacks(
        [tmp_path / "bright" / "stacks" / "bar"], DataConfig(source="led-stacks")
    )
    assert totals["exposures"] > 10
    assert np.allclose(
        stack, collected(led_run, tmp_path, "true", virtual={"noise": False})[0], atol=0.05
    )
    assert (
        len(Record(tmp_path / "bright").read_frames("frames/000000.ome.tif")) == totals["exposures"]
    )
    with pytest.raises(UserError, match="cannot name a folder"):
        activeimg.collect(led_run, **job, label="../up", out=tmp_path / "other")


def test_the_check_passes_a_good_instrument_and_names_each_broken_promise(led_run):
    def check(**changes):
        instrument, _ = bench_for(led_run, BARS, noise=True, vignetting=0.6)
        for name, wrap in changes.items():
            setattr(instrument, name, wrap(getattr(instrument, name)))
        return activeimg.check(instrument=Spy(instrument))

    assert len(check()["passed"]) == 6
    flaws = {
        "still lit": {"dark": lambda dark: lambda: None},
        "no frame brighter": {"light": lambda light: lambda levels: None},
        "level 127": {"light": lambda light: lambda levels: light(255 * (levels > 0))},
        "half the exposure": {"snap": lambda snap: lambda region, ms: snap(region, 100)},
        "top and left": {
            "snap": lambda snap: lambda region, ms: snap(region._replace(top=0, left=0), ms)
        },
        "unsigned counts": {"snap": lambda snap: lambda region, ms: snap(region, ms) / 1},
    }
    for message, changes in flaws.items():
        with pytest.raises(DeviceError, match=message):
            check(**changes)


def test_collect_keeps_no_stack_whose_light_died(led_run, tmp_path):
    instrument, arguments = bench_for(led_run, BARS[:1])

    def die(name, number, when):
        if (name, when) == ("snap", "before") and len(spy.frames) >= 2:
            instrument.dark()

    spy = Spy(instrument, die)
    assert activeimg.collect(led_run, instrument=spy, out=tmp_path, **arguments)["unreadable"] == 1
    assert not list(tmp_path.glob("unlabelled/*"))


def test_collect_fits_its_default_dose_to_the_limits_and_refuses_one_that_does_not(
    led_run, tmp_path
):
    job = {"scope": {"virtual": {}, "limits": {"light_ms": 900}}, "data": BARS[:1]}
    with pytest.raises(UserError, match="lower --dose"):
        activeimg.collect(led_run, **job, dose=100, out=tmp_path / "a")
    for name in "ab":
        totals = activeimg.collect(led_run, **job, out=tmp_path / name)
        assert (totals["n"], totals["unreadable"], totals["light_ms"] < 900) == (1, 0, True)
    assert len({file.name for file in tmp_path.glob("*/unlabelled/*")}) == 2
