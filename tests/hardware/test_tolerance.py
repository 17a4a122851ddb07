"""An instrument within a run's tolerance is used, and one outside it is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from instruments import Spy, bench_for, events, results
from support import LED_QUICK, QUICK, bar_images, led_config

import activeimg
from activeimg import Site, UserError
from activeimg.cli.main import main
from activeimg.hardware.pixels import Box
from activeimg.tasks.settings import Tolerance

BARS, DOWN = bar_images(20, seed=1)
# The corner LEDs are 0.06 mm outside the pupil.
EDGE = LED_QUICK["leds"] | {"pitch_mm": 8.25}
NONE = {f"augment__{name}": 0 for name in Tolerance._fields}


@pytest.fixture(scope="module")
def edge_run(bar_folder, tmp_path_factory):
    config = led_config(leds=EDGE, training__episodes=5000)
    return activeimg.train(config, data=bar_folder, out=tmp_path_factory.mktemp("edge"))


@pytest.fixture(scope="module")
def exact_run(bar_folder, tmp_path_factory):
    config = led_config(leds=EDGE, training__episodes=32, **NONE)
    return activeimg.train(config, data=bar_folder, out=tmp_path_factory.mktemp("exact"))


def acquire(run, out, limit=1, scope=None, resume=False, data=BARS, **virtual):
    scope = {"virtual": virtual, **(scope or {})}
    return activeimg.acquire(run, scope=scope, data=data, out=out, limit=limit, resume=resume)


def test_led_runs_train_for_the_errors_that_apply_to_them_and_store_them(edge_run):
    def tolerance(preset, **augment):
        return activeimg.load_config(preset, overrides={"augment": augment}).tolerance

    assert tolerance("mnist-leds") == (0.3, 0.2, 0.6, 8.2)
    assert tolerance("mnist-leds", led_shift_mm=0, gain=0.1) == (0.1, 0.2, 0, 8.2)
    assert tolerance("malaria-leds") == (0.3, 0.2, 0.6, 0.78)
    assert tolerance("led-stacks") == (0.3, 0.2, 0, 0)
    assert tolerance("mnist-patches", led_shift_mm=0) == tolerance("endoscope") == (0, 0, 0, 0)
    with pytest.raises(UserError, match="does nothing"):
        tolerance("mnist-patches", led_shift_mm=1)
    stored = yaml.safe_load(edge_run.folder.config.read_bytes())["augment"]
    assert [stored[name] for name in Tolerance._fields] == [0.3, 0.2, 0.6, 6.9]


@pytest.mark.parametrize("shift", [(0.5, 0.5), (-0.5, -0.5), (0.5, -0.5), (0, 0.5)])
def test_a_default_run_answers_rightly_as_leds_cross_the_pupil(edge_run, tmp_path, shift):
    acquire(edge_run, tmp_path, None, led_shift_mm=shift, gain=0.75, defocus_um=12 * shift[1])
    answers = [row["label"] for row in results(tmp_path)]
    assert np.mean(answers == np.array(edge_run.classes)[DOWN]) >= 0.95
    assert activeimg.replay(edge_run, tmp_path) == {"n": 20, "different": []}


@settings(max_examples=25)
@given(
    shift=st.tuples(st.floats(-0.6, 0.6), st.floats(-0.6, 0.6)),
    gain=st.sampled_from([0.7, 1, 1.3]),
    seed=st.integers(0, 999),
    in_view=st.booleans(),
)
def test_an_instrument_within_the_tolerance_is_never_refused(
    edge_run, tmp_path_factory, shift, gain, seed, in_view
):
    errors = {"led_shift_mm": shift, "gain": gain, "led_brightness": 0.2, "seed": seed}
    instrument, arguments = bench_for(edge_run, BARS[seed % 20 :][:1], noise=True, **errors)
    if in_view:
        instrument.move(1000, 0)
    out = tmp_path_factory.mktemp("within")
    assert activeimg.acquire(edge_run, instrument=instrument, out=out, **arguments)["n"] == 1


@pytest.mark.parametrize(
    ("virtual", "message"),
    [
        ({"led_shift_mm": (3, 3)}, r"off centre by \d.* tolerance is 0\.6 mm\. Centre the array"),
        ({"led_shift_mm": (0, -5)}, r"and -\d\.\d+ to -\d\.\d+ mm in y"),
        ({"led_shift_mm": (80, 0)}, "give -?[0-2]% of the light"),
        ({"gain": 0}, "give -?[0-2]% of the light"),
        ({"gain": 0.4}, r"give (39|40|41)% of the light.*tolerance is 30%.*calibrate"),
        ({"gain": 2}, r"give (19|20)\d% of the light"),
        ({"gain": 1e6}, "of the light"),
    ],
)
def test_an_instrument_outside_it_is_refused_before_any_specimen(
    edge_run, tmp_path, virtual, message
):
    for resume in (False, True):
        with pytest.raises(UserError, match=message):
            acquire(edge_run, tmp_path, resume=resume, **virtual)
    assert not results(tmp_path)
    assert {(x["key"], x["purpose"]) for x in events(tmp_path, "frame")} == {
        ("instrument", "check")
    }


def test_a_run_without_tolerance_is_refused_once_an_led_has_crossed(exact_run, tmp_path):
    assert acquire(exact_run, tmp_path / "matched")["n"] == 1
    with pytest.raises(UserError, match=r"LEDs \[0\] are on the wrong side.*tolerance is 0 mm"):
        acquire(exact_run, tmp_path / "shifted", led_shift_mm=(0.1, 0.1))
    with pytest.raises(UserError, match="wrong side"):
        scope = {"virtual": {"led_shift_mm": (0.1, 0.1)}}
        activeimg.calibrate(exact_run, scope=scope, out=tmp_path / "scope.npz")


def test_a_run_of_an_earlier_release_keeps_its_tolerance_of_zero(tmp_path):
    folder = Path(__file__).parents[1] / "runs" / "format-2"
    run, cells = activeimg.load_run(folder / "run"), np.load(folder / "cells.npy")
    assert run.config.tolerance == (0, 0, 0, 0)
    totals = activeimg.acquire(run, scope="virtual", data=cells, out=tmp_path / "matched")
    assert (totals["n"], totals["unreadable"]) == (len(cells), 0)
    with pytest.raises(UserError, match="wrong side"):
        scope = {"virtual": {"led_shift_mm": (1, 1)}}
        activeimg.acquire(run, scope=scope, data=cells, out=tmp_path / "shifted")


def test_a_calibration_corrects_the_brightness_but_does_not_hide_later_drift(edge_run, tmp_path):
    scope = {"calibration": str(tmp_path / "scope.npz")}
    activeimg.calibrate(edge_run, scope={"virtual": {"gain": 0.3}, **scope})
    assert acquire(edge_run, tmp_path / "same", scope=scope, gain=0.3)["unreadable"] == 0
    with pytest.raises(UserError, match="of the light"):
        acquire(edge_run, tmp_path / "brighter", scope=scope)
    with pytest.raises(UserError, match="off centre"):
        acquire(edge_run, tmp_path / "moved", scope=scope, gain=0.3, led_shift_mm=(3, 3))


def test_a_calibration_outside_the_tolerance_is_refused_in_the_dark(edge_run, exact_run, tmp_path):
    scope, shift = {"calibration": str(tmp_path / "scope.npz")}, {"led_shift_mm": (0.3, 0.3)}
    activeimg.calibrate(edge_run, scope={"virtual": shift, **scope})
    with pytest.raises(UserError, match="wrong side"):
        acquire(exact_run, tmp_path / "out", scope=scope, **shift)
    assert not events(tmp_path / "out", "frame")


def test_described_positions_are_held_to_the_runs_tolerance(edge_run, tmp_path):
    def described(offset_mm):
        instrument, arguments = bench_for(edge_run, BARS[:1])
        lighting = instrument.describe().lighting
        moved = type(lighting)(
            **vars(lighting) | {"sines": edge_run.task.leds.sines + offset_mm / 60}
        )
        spy = Spy(instrument, lighting=moved)
        return activeimg.acquire(
            edge_run, instrument=spy, out=tmp_path / f"{offset_mm}", **arguments
        )

    assert described(0.6)["n"] == 1
    with pytest.raises(UserError, match=r"led_shift_mm of 0\.6 allows"):
        described(1.0)


@pytest.mark.parametrize("shift", [(0, 0), (0.1, 0.1), (-0.6, 0.2), (2, 2)])
def test_calibrate_gives_a_range_that_holds_the_true_shift(edge_run, tmp_path, capsys, shift):
    command = ["calibrate", str(edge_run.folder.path), "--scope=virtual", "--json"]
    options = [f"--virtual.led_shift_mm={list(shift)}", f"--out={tmp_path / 'scope.npz'}"]
    assert main([*command, *options]) == 0
    found = json.loads(capsys.readouterr().out)
    for true, (low, high) in zip(shift, found["shift_range_mm"], strict=True):
        assert low <= true <= high < low + (5 if any(shift) else 0.6)
    assert np.hypot(*found["centre_na"]) <= np.hypot(*shift) / 60


def test_the_check_keeps_to_the_light_limits(edge_run, tmp_path):
    def in_view(dose, **virtual):
        instrument, arguments = bench_for(edge_run, BARS, {"limits": {"dose": dose}}, **virtual)
        instrument.move(1000, 0)
        job = arguments | {"positions": [Site("here")], "early_stop": False}
        return activeimg.acquire(edge_run, instrument=instrument, out=tmp_path / f"{dose}", **job)

    totals = in_view(120)
    assert (totals["n"], totals["unreadable"], totals["dose"] <= 120) == (1, 0, True)
    with pytest.raises(UserError, match="off centre"):
        in_view(125, led_shift_mm=(3, 3))
    with pytest.raises(UserError, match="leave no light"):
        in_view(60)


def test_a_run_on_measured_stacks_is_refused_once_its_array_has_moved(edge_run, tmp_path):
    simulated = {"config": str(edge_run.folder.path)}
    sites = [Site(f"{n}", (1000.0 * (n + 1), 0), label="ab"[n % 2]) for n in range(20)]
    activeimg.collect(edge_run, scope="virtual", data=BARS, positions=sites, out=tmp_path / "c")
    overrides = {**QUICK, "training.episodes": 32, "light.dose": 20}
    run = activeimg.train(
        "led-stacks", data=tmp_path / "c" / "stacks", out=tmp_path / "run", overrides=overrides
    )
    assert acquire(run, tmp_path / "same", **simulated, gain=0.75)["n"] == 1
    moved = simulated | {"led_shift_mm": (0.5, 0.5)}
    with pytest.raises(UserError, match=r"LEDs \[0\] are on the other side"):
        acquire(run, tmp_path / "moved", **moved)
    with pytest.raises(UserError, match=r"LEDs \[0\] are on the other side"):
        activeimg.calibrate(run, scope={"virtual": moved}, out=tmp_path / "scope.npz")


def stained(count, seed=0):
    """Dark bars on a clear field."""
    return 255 - bar_images(count, seed)[0] // 4 * 3


@pytest.fixture(scope="module")
def wide_run(tmp_path_factory):
    """Of 5×5 LEDs, none of which crosses the pupil's edge for a shift of 2 mm."""
    leds = LED_QUICK["leds"] | {"rows": 5, "columns": 5, "pitch_mm": 8}
    config = led_config(
        leds=leds,
        specimen={"model": "stain"},
        training__episodes=32,
        augment__defocus_um=3,
        optics__frame=24,
    )
    return activeimg.train(
        config, data=(stained(200), np.arange(200) % 2), out=tmp_path_factory.mktemp("wide")
    )


@pytest.mark.parametrize(
    ("virtual", "message"),
    [
        ({"led_shift_mm": (2.5, 0)}, "off centre in x than the run's tolerance of 0.6 mm"),
        ({"led_shift_mm": (0, -2.5)}, "off centre in y"),
        ({"defocus_um": 15}, "out of focus than the run's tolerance of 3 µm"),
        ({"defocus_um": -15}, "out of focus"),
    ],
)
def test_specimens_show_the_errors_that_an_empty_field_hides(wide_run, tmp_path, virtual, message):
    with pytest.raises(UserError, match=message):
        acquire(wide_run, tmp_path, None, data=stained(9, 1), **virtual)
    assert not results(tmp_path)


def test_one_specimen_checks_a_sound_instrument_and_empty_ones_refuse_none(wide_run, tmp_path):
    acquire(
        wide_run, tmp_path / "sound", data=stained(1, 1), led_shift_mm=(0.5, -0.5), defocus_um=3
    )
    visits = [x["key"] for x in events(tmp_path / "sound", "visit")]
    assert visits.count("instrument") == 2  # where the stage stood, and at the first specimen
    empty = activeimg.acquire(
        wide_run, scope="virtual", data=0 * BARS + 255, out=tmp_path / "empty"
    )
    assert empty["n"] == len(BARS)


def test_empty_places_only_put_the_check_off(wide_run, tmp_path):
    data, scope = (
        np.concatenate([0 * BARS[:4] + 255, stained(9, 1)]),
        {"virtual": {"defocus_um": 15}},
    )
    with pytest.raises(UserError, match="out of focus"):
        activeimg.acquire(wide_run, scope=scope, data=data, out=tmp_path)
    assert len(results(tmp_path)) <= 4


def test_a_first_specimen_past_the_cameras_edge_only_puts_the_check_off(wide_run, tmp_path):
    instrument, job = bench_for(wide_run, stained(2, 1))
    first, second = job["positions"]
    job["positions"] = [first._replace(box=Box(0, 0, 4, 4)), second]
    activeimg.acquire(wide_run, instrument=instrument, out=tmp_path, **job)
    assert [row["label"] == "unreadable" for row in results(tmp_path)] == [True, False]
    assert "past the edge" in (tmp_path / "unreadable.csv").read_text(encoding="utf-8")
