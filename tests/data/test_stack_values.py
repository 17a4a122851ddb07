import tempfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tifffile
from data.stack_files import (
    ARRAYS,
    DUKE_BLANK,
    assert_same,
    duke_cells,
    load,
    noise,
    open_stacks,
    read,
    save_ome,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from activeimg.data import Preprocessing, StackConfig
from activeimg.errors import UserError

STACK = noise(5, 8, 8)


def notes(path, **options):
    return " ".join(open_stacks(path, **options).notes)


def timed(path, times, unit="ms"):
    save_ome(path, STACK, Plane={"ExposureTime": times, "ExposureTimeUnit": [unit] * len(times)})
    return path


def per_frame(*numbers):
    return np.array(numbers).reshape(-1, 1, 1)


def test_values_are_squared_then_offset_then_divided(tmp_path):
    path = write(tmp_path, "c.npy", STACK)
    options = {"values": "amplitude", "dark_offset": 900, "frames": "1-3"}
    expected = (STACK[1:4] ** 2.0 - 900) / per_frame(2, 4, 8)
    assert expected.min() < 0
    assert_same(read(path, exposures=[1, 2, 4, 8, 16], **options), [expected])
    assert_same(read(path, exposures="2, 4, 8", **options), [expected])
    stored = open_stacks(path, exposures=[2, 4, 8], **options).preprocessing.model_dump_json()
    trained = Preprocessing.model_validate_json(stored)
    assert (trained.leds, trained.dropped_frames) == (3, (0, 4))
    assert_same(read(path, trained), [expected])


def test_blank_frames_give_each_stack_and_colour_its_offset(tmp_path):
    light = noise(2, 5, 3, 8, 8)
    light[:, 1] = 0
    path = write(tmp_path, "c.npy", light + np.arange(6).reshape(2, 1, 3, 1, 1))
    lit = light[:, [0, 2, 3, 4]].reshape(2, 12, 8, 8)
    assert_same(read(path, leds=4, blank_frames=1), lit)
    assert_same(read(path, leds=5, blank_frames=1, dark_offset=0)[1, 2], lit[1, 2] + 5)


def test_a_lit_frame_is_not_taken_as_blank(tmp_path):
    stack = STACK.copy()
    stack[0] = 3
    with pytest.raises(UserError, match=r"Frame 1 of .*c\.npy should be blank.*counts from 0"):
        read(write(tmp_path, "c.npy", stack), blank_frames=[1])


def test_dukes_blank_frames_are_dropped_only_if_they_are_blank(tmp_path):
    cell = duke_cells(1)[0]
    path = write(tmp_path, "c.npy", cell)
    assert_same(read(path, leds=87), [np.delete(cell, DUKE_BLANK, axis=0) - 3])
    assert_same(read(path, blank_frames=[]), [cell])
    cell[10] = cell[11]
    assert_same(read(write(tmp_path, "c.npy", cell)), [cell])
    assert "hold light here" in notes(path)


def test_frames_blank_in_every_specimen_give_a_warning_each_time(tmp_path, recwarn):
    stacks = noise(2, 5, 12, 12)
    stacks[:, 3] = np.random.default_rng(0).poisson(5, (2, 12, 12))
    stacks[0, 1] = 5
    write(tmp_path / "a", "c.npy", stacks[0])
    write(tmp_path / "b", "c.npy", stacks[1])
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"LEDs: 3\. List them in data.stacks.blank_frames"):
            load(tmp_path)
    assert load(tmp_path, blank_frames=[3]).preprocessing.leds == 4
    assert load(tmp_path, blank_frames=[]).preprocessing.leds == 5
    assert not recwarn.list


def test_a_dark_frame_is_needed_only_in_training(tmp_path):
    for name in "ab":
        write(tmp_path / name, "x.ome.tif", STACK)
    dark = tmp_path / "dark.tif"
    for level in (7, 9):
        tifffile.imwrite(dark, np.full((2, 8, 8), level, np.uint16))
        specimens = load(tmp_path, dark_frame=dark)
        assert_same(specimens.images[0], STACK - level)
    dark.unlink()
    assert_same(read(tmp_path / "a", specimens.preprocessing, dark_frame=dark), [STACK - 9])


def test_a_stated_dark_offset_is_honoured(tmp_path):
    save_ome(tmp_path / "1.tif", STACK + 100, MapAnnotation={"dark_offset": "100"})
    save_ome(tmp_path / "2.tif", STACK + np.float32(50), MapAnnotation={"dark_offset": "50.0"})
    assert_same(read(tmp_path), [STACK] * 2)
    assert "50 to 100 is subtracted, as the files state" in notes(tmp_path)
    assert_same(read(tmp_path, dark_offset=50), [STACK + 50, STACK])
    trained = open_stacks(tmp_path).preprocessing
    assert_same(read(write(tmp_path, "c.npy", STACK + 75), trained), [STACK])
    with pytest.raises(UserError, match=r"c\.npy states no dark offset"):
        read(tmp_path)


def test_stated_exposures_share_one_unit_between_files(tmp_path):
    first = timed(tmp_path / "1.tif", [10, 10, 20, 40, 80])
    expected = STACK / per_frame(1, 1, 2, 4, 8)
    shared = open_stacks(first).preprocessing
    second = timed(tmp_path / "2.tif", [0.02] * 5, unit="s")
    assert_same(read(tmp_path), [expected, STACK / 2])
    assert_same(read(second, shared), [STACK / 2])
    assert_same(read(first, exposures=[1] * 5), [STACK])
    varied = open_stacks(tmp_path).preprocessing
    bare = write(tmp_path, "c.npy", STACK)
    assert_same(read(bare, shared), [expected])
    for path, trained in ((bare, varied), (tmp_path, None)):
        with pytest.raises(UserError, match=r"c\.npy states no exposure times"):
            read(path, trained)
    with pytest.raises(UserError, match=r"3\.tif.*for frame 2"):
        read(timed(tmp_path / "3.tif", [1, 1, 0, 1, 1]))


def test_resizing_averages_by_area(tmp_path):
    path = write(tmp_path, "c.npy", STACK)
    assert_same(read(path, size=(4, 2)), [STACK.reshape(5, 4, 2, 2, 4).mean(axis=(2, 4))])
    finer = STACK.repeat(3, axis=1).repeat(5, axis=2).reshape(5, 3, 8, 5, 8)
    np.testing.assert_allclose(read(path, size=(3, 5))[0], finer.mean(axis=(2, 4)), rtol=1e-6)


def test_stacks_of_mixed_size_need_a_size(tmp_path):
    first = write(tmp_path, "c.npy", STACK)
    second = write(tmp_path, "v5.mat", STACK.repeat(2, axis=1).repeat(2, axis=2))
    for path, trained in ((tmp_path, None), (second, open_stacks(first).preprocessing)):
        with pytest.raises(UserError, match=r"v5\.mat has frames of size 16×16.*8×8.*data.size"):
            read(path, trained)
    assert_same(read(second, open_stacks(first, size=8).preprocessing), [STACK])


def test_saturation_is_noted(tmp_path):
    write(tmp_path, "c.npy", STACK.clip(max=240).astype(np.uint8))
    assert "saturated" not in notes(tmp_path)
    write(tmp_path, "pages.tif", np.where(STACK > 240, 255, STACK).astype(np.uint8))
    assert "1 of 2 stack(s) reach the largest value" in notes(tmp_path)


@given(name=st.sampled_from([*ARRAYS, "x.ome.tif"]), decades=st.integers(3, 12))
@settings(max_examples=12)
def test_the_dark_field_range_survives_the_cache(name, decades):
    stack = (STACK * np.logspace(2, 2 - decades, 5).reshape(5, 1, 1)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        for class_name in "ab":
            write(Path(folder, class_name), name, stack)
        assert_same(load(folder, blank_frames=[]).images, [stack] * 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": "2-5"}, "frames lists frame 5"),
        ({"frames": [1], "blank_frames": [1]}, "No frame"),
        ({"exposures": [1, 2]}, "exposures has 2 values"),
        ({"leds": 9, "blank_frames": [0]}, r"5 frames \(4 after dropping frames\).* 9 LEDs"),
    ],
)
def test_options_that_do_not_fit_the_file_are_named(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path, "c.npy", STACK), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"frames": [2, 1]},
        {"frames": "9-3"},
        {"blank_frames": [-1]},
        {"exposures": [1, 0]},
        {"dark_offset": 1, "dark_frame": "dark.tif"},
        {"led_axes": 0},
    ],
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(ValidationError, match=next(iter(options))):
        StackConfig(**options)


def test_the_duke_cell(real_data):
    path = real_data / "led" / "cube1.mat"
    raw = scipy.io.loadmat(path)["cube1"].transpose(2, 0, 1)
    assert open_stacks(path).preprocessing.dropped_frames == tuple(DUKE_BLANK)
    expected = np.delete(raw, DUKE_BLANK, axis=0) - raw[DUKE_BLANK].mean()
    np.testing.assert_allclose(read(path)[0], expected, atol=1e-5)
    assert_same(read(path, frames="32-63", leds=29), read(path)[:, 29:58])
    assert "look blank" not in notes(path)
    assert "LEDs: 10, 19, 32, 42, 51, 64, 74, 83." in notes(path, blank_frames=[0])


def test_the_uconn_smear(real_data):
    path = real_data / "led" / "bloodsmear_green.mat"
    levels = read(path, values="amplitude")[0].mean(axis=(1, 2))
    assert set(np.argsort(levels)[-19:]) == {*range(12), 14, 17, 18, 19, 21, 22, 23}
    assert 0 < levels.min() < levels.max() / 100_000
    assert "look blank" not in notes(path, values="amplitude")
