"""The virtual scope, Micro-Manager and `predict` must agree on real specimens."""

import numpy as np
import pytest
from illuminate_emulator import IlluminateEmulator
from instruments import bench_for, decisions, results
from python_devices import core_for, options_for
from support import QUICK, bar_images

import activeimg
from activeimg.evaluation.held_out import choose_specimens
from activeimg.hardware.driver_settings import IlluminateConfig
from activeimg.hardware.illuminate import IlluminateArray
from activeimg.hardware.micromanager import MicroManager
from activeimg.runs.inputs import Inputs
from activeimg.tasks.led_layout import positions_mm

COUNT = 200


@pytest.mark.parametrize("preset", ["mnist-patches", "mnist-leds"])
def test_three_paths_give_the_same_actions_and_labels(real_data, tmp_path, preset):
    little = {
        "data.val_fraction": 0.001,
        "data.calibration_fraction": 0.001,
        "stop.confidence": 0.8,
    }
    overrides = {**QUICK, **little, "training.episodes": 4000}
    run = activeimg.train(
        preset, data=real_data / "mnist", out=tmp_path / "run", overrides=overrides
    )
    specimens, test_split = choose_specimens(run, None, "test")
    expected = decisions(activeimg.predict(run, specimens.images[test_split[:COUNT]], noise=False))
    assert len({tuple(actions) for _, _, actions in expected}) > 10

    virtual = {"scope": "virtual", "overrides": {"virtual.noise": False}, "limit": COUNT}
    assert activeimg.acquire(run, out=tmp_path / "virtual", **virtual)["unreadable"] <= COUNT / 100
    rendering, arguments = bench_for(run, Inputs.of(specimens, test_split[:COUNT]))
    with core_for(rendering) as core:
        scope = MicroManager(core, options=options_for(rendering))
        activeimg.acquire(run, instrument=scope, out=tmp_path / "core", **arguments)

    assert decisions(results(tmp_path / "virtual")) == expected
    assert decisions(results(tmp_path / "core")) == expected


def test_the_serial_array_lights_a_micro_manager_camera(led_run, tmp_path):
    bars = bar_images(4)[0]
    rendering, arguments = bench_for(led_run, bars)
    order = np.random.default_rng(0).permutation(9)
    snap = rendering.snap
    with IlluminateEmulator(positions_mm(led_run.config.leds)[order, :2], distance_mm=60) as board:

        def snap_what_the_board_emits(region, exposure_ms):
            rendering.light(board.output()[order.argsort()])
            return snap(region, exposure_ms)

        rendering.snap = snap_what_the_board_emits
        with core_for(rendering, SLM=None) as core:
            scope = MicroManager(
                core, IlluminateArray(IlluminateConfig(port=board.port)), options_for(rendering)
            )
            activeimg.acquire(
                led_run, instrument=scope, out=tmp_path, early_stop=False, **arguments
            )
        assert not board.output().any()

    expected = activeimg.predict(led_run, bars, early_stop=False, noise=False)
    assert decisions(results(tmp_path)) == decisions(expected)
