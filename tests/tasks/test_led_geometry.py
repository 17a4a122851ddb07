import numpy as np
import pytest
from support import led_config

import activeimg
from activeimg.data import read_stacks
from activeimg.optics.geometry import grid_positions
from activeimg.tasks.led_layout import positions_mm, simulated_array
from activeimg.tasks.led_patterns import classical_sequence, codebook, ring_choices

UCONN = {
    "data.stacks.values": "amplitude",
    "leds": {"layout": "grid", "rows": 15, "columns": 15, "order": "spiral", "pitch_mm": 4},
    "leds.height_mm": 90.88,
    "leds.offset_mm": [0, 0.35],
    "optics.na": 0.1,
}


def lit(policy, config, looks=4):
    leds = simulated_array(config)
    sequence = classical_sequence(policy, config.light, leds, np.ones(len(leds)), looks)
    return [np.flatnonzero(pattern).tolist() for pattern in sequence]


def test_the_frames_predicted_to_be_bright_field_are_the_brightest_real_ones(real_data, tmp_path):
    path = real_data / "led" / "bloodsmear_green.mat"
    found = activeimg.inspect(path, overrides=UCONN, sheet=tmp_path / "sheet.png")
    (stack,) = read_stacks([path], activeimg.load_config("led-stacks", overrides=UCONN).data)

    assert (found["leds"], len(found["bright_field"])) == (225, 19)
    assert found["bright_field"] == sorted(stack.mean((1, 2)).argsort()[-19:].tolist())
    assert (tmp_path / "sheet.png").stat().st_size > 100_000


def test_a_real_stack_needs_no_geometry(real_data):
    found = activeimg.inspect(real_data / "led" / "cube1.mat")
    assert (found["n"], found["leds"], found["shape"]) == (1, 87, [1, 28, 28])
    assert found["bright_field"] == [block + n for block in (0, 32, 64) for n in range(1, 10)]


def test_a_geometry_of_another_count_names_the_file(real_data):
    with pytest.raises(activeimg.UserError, match=r"cube1\.mat.*96.*25"):
        activeimg.inspect(real_data / "led" / "cube1.mat", overrides={"leds.layout": "grid"})


def test_a_spiral_starts_along_x():
    steps = np.diff(grid_positions(3, 3, 1, "spiral"), axis=0).tolist()
    assert steps == [[1, 0], [0, 1], [-1, 0], [-1, 0], [0, -1], [0, -1], [1, 0], [1, 0]]
    assert len(np.unique(grid_positions(2, 5, 1, "spiral"), axis=0)) == 10


def test_the_classical_patterns_of_the_mnist_optics():
    config = activeimg.load_config("mnist-leds", overrides={"light.ring": [0.15, 0.2]})
    assert lit("centre", config) == [[12]] * 4
    assert lit("bright-field", config) == [[7, 11, 12, 13, 17]] * 4
    assert len(lit("dark-field", config)[0]) == 20
    assert lit("dpc", config) == [[11], [13], [7], [17]]
    assert lit("ring", config) == [[6, 8, 16, 18]] * 4
    tried = [
        lit("ring", config.changed(light={"ring": x}))[0]
        for x in ring_choices(simulated_array(config))
    ]
    assert [6, 8, 16, 18] in tried
    assert set().union(*tried) == set(range(25))


def test_classical_patterns_take_one_colour_or_each_in_turn():
    colours = {"leds__wavelengths_nm": [630, 470]}
    assert lit("centre", led_config(**colours, light__colour="all"), 2) == [[4, 13]] * 2
    assert lit("centre", led_config(**colours, light__colour=1), 2) == [[13]] * 2
    assert lit("centre", led_config(**colours, light__colour="in-turn"), 3) == [[4], [13], [4]]


def test_a_codebook_holds_each_family_and_the_users_patterns_once():
    config = led_config(leds__wavelengths_nm=[630, 470], light__patterns={"mine": {0: 1, 3: 2}})
    named = codebook(config.light, simulated_array(config))
    assert np.flatnonzero(named["dark-left"]).tolist() == [0, 6, 9, 15]
    assert np.flatnonzero(named["dark-left-c1"]).tolist() == [9, 15]
    assert named["mine"][:4].tolist() == [1, 0, 0, 2]
    assert {"led17", "ring1"} <= set(named)
    assert len(np.unique(list(named.values()), axis=0)) == len(named)


def test_a_table_of_positions_is_kept_in_the_configuration(tmp_path):
    (tmp_path / "leds.csv").write_text("My array\n\nX (cm);Y (cm)\n0;0\n0,5;-1\n", encoding="utf-8")
    (tmp_path / "mine.yaml").write_text(
        "preset: mnist-leds\nleds: {table: leds.csv}", encoding="utf-8"
    )
    config = activeimg.load_config(tmp_path / "mine.yaml")
    (tmp_path / "leds.csv").unlink()
    assert positions_mm(activeimg.load_config(config).leds).tolist() == [[0, 0, 60], [5, -10, 60]]


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("mnist-leds", {"policy": "low-res"}, "leds do not have.*dark-field"),
        ("mnist-patches", {"policy": "dpc"}, "patches do not have"),
        ("mnist-patches", {"light.dose": 3}, "light.dose does nothing"),
        ("mnist-leds", {"sensor.patch": 4}, "sensor.patch does nothing"),
        ("led-stacks", {"leds.rows": 3}, "needs leds.layout"),
        ("mnist-leds", {"leds.rows": 5000}, "limit is 5,000"),
        ("images", {"data.source": "led-stacks"}, "led-stacks preset"),
    ],
)
def test_settings_that_cannot_work_are_explained(preset, changes, message):
    with pytest.raises(activeimg.UserError, match=message):
        activeimg.load_config(preset, overrides=changes)
