import re

import pytest
from instruments import Spy, bench_for, events, marked_images, results
from support import LED_QUICK, QUICK, bar_images, led_config

import activeimg

BARS = bar_images(8, seed=1)[0]


@pytest.fixture(scope="module")
def blind_run(bar_folder, tmp_path_factory):
    """Patches of a black field without a preview, most of which show nothing."""
    overrides = {**QUICK, "sensor.preview": None, "sensor.patch": 3, "policy": "random"}
    return activeimg.train(
        "images", data=bar_folder, out=tmp_path_factory.mktemp("blind"), overrides=overrides
    )


def changing_after_the_check(run, data, **virtual):
    """An instrument that is sound until its stage first moves, and `acquire`'s other arguments."""
    instrument, arguments = bench_for(run, data, noise=True)
    changed = [bench_for(run, data, noise=True, **virtual)[0]]

    def change(name, number, when):
        if (name, when) == ("move", "before") and changed:
            vars(instrument).update(vars(changed.pop()))

    return {"instrument": Spy(instrument, change), **arguments}


@pytest.mark.parametrize(
    ("gain", "reason"), [(0, "light may have failed"), (1e6, "saturated|far brighter")]
)
def test_a_dead_or_blinding_light_gives_no_answer(
    led_run, marked_run, marked_folder, tmp_path, gain, reason
):
    for run, data in ((led_run, BARS), (marked_run, marked_images(marked_folder, 8))):
        out = tmp_path / run.config.sensor.kind
        totals = activeimg.acquire(run, out=out, **changing_after_the_check(run, data, gain=gain))
        assert totals["unreadable"] == 8
        assert {(row["label"], row["confidence"]) for row in results(out)} == {("unreadable", "")}
        assert len(re.findall(reason, (out / "unreadable.csv").read_text(encoding="utf-8"))) == 8
        assert activeimg.replay(run, out) == {"n": 8, "different": []}


def test_black_patches_are_normal_until_the_light_dies(blind_run, tmp_path):
    clean = activeimg.acquire(blind_run, scope="virtual", data=BARS, out=tmp_path / "clean")
    assert (clean["unreadable"], clean["checking_exposures"] > 0) == (0, True)

    instrument, arguments = bench_for(blind_run, BARS)

    def die_after_two_frames(name, number, when):
        since_move = spy.calls[::-1].index("move") if "move" in spy.calls else 0
        if (name, when) == ("snap", "before") and since_move > 6:
            instrument.dark()

    spy = Spy(instrument, die_after_two_frames)
    totals = activeimg.acquire(
        blind_run, instrument=spy, out=tmp_path / "dying", early_stop=False, **arguments
    )
    assert totals["unreadable"] == 8


@pytest.mark.parametrize("dose", [0.05, 20])
def test_faint_dark_field_frames_are_normal(bar_folder, tmp_path, dose):
    config = led_config(policy="dark-field", light__dose=dose, training__episodes=32)
    run = activeimg.train(config, data=bar_folder, out=tmp_path / "run")
    activeimg.acquire(run, scope="virtual", out=tmp_path / "out", early_stop=False)
    assert len(events(tmp_path / "out", "answer")) == 40


def test_a_failing_lamp_is_noticed_under_dark_field_patterns(led_run, tmp_path):
    job = changing_after_the_check(led_run, BARS, gain=0.15)
    assert activeimg.acquire(led_run, out=tmp_path, **job)["unreadable"] == 8


def test_a_dark_field_led_that_slips_into_the_pupil_gives_no_answer(bar_folder, tmp_path):
    corners = {"layout": "table", "positions_mm": [[0, 0], [8.3, 8.3]]}
    config = led_config(
        policy="dark-field",
        leds=LED_QUICK["leds"] | corners,
        training__episodes=32,
        augment__led_shift_mm=0,
    )
    run = activeimg.train(config, data=bar_folder, out=tmp_path / "run")
    job = changing_after_the_check(run, BARS, led_shift_mm=(-0.5, -0.5))
    assert activeimg.acquire(run, out=tmp_path / "out", **job)["unreadable"] == 8
