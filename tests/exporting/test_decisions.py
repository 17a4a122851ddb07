"""The manual's loop decides as `predict` does."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from exporting import numpy_instruments
from exporting.lively_runs import in_front_of_the_camera, measured_run, patch_run, simulated_run
from exporting.numpy_instruments import answers, documented_agent

import activeimg
from activeimg.cli.main import main
from activeimg.exporting.conversion import check_agreement, to_onnx
from activeimg.exporting.graphs import Graph

FORMAT_1 = Path(__file__).parents[1] / "runs" / "format-1"
THREE_COLOURS = {"leds__wavelengths_nm": [630, 530, 470]}


def assert_same(found, expected):
    assert found == [
        {**answer, "confidence": pytest.approx(answer["confidence"], abs=1e-3)}
        for answer in expected
    ]


def export_and_compare(run, specimens):
    activeimg.export(run)
    agent = documented_agent(run.folder.path / "export")
    expected = activeimg.predict(run, specimens, noise=False)
    assert_same(answers(agent, in_front_of_the_camera(run, specimens)), expected)
    assert len({answer["label"] for answer in expected}) > 1
    return expected


def assert_varied(expected):
    assert len({answer["acquisitions"] for answer in expected}) > 1
    assert len({answer["actions"][1] for answer in expected if answer["acquisitions"] > 1}) > 1


def test_a_format_one_run_exports_quietly_and_runs_without_torch(tmp_path, capfd, caplog, recwarn):
    caplog.set_level(logging.WARNING)
    assert main(["export", str(FORMAT_1 / "run"), "--out", str(tmp_path), "--json"]) == 0

    printed = capfd.readouterr()
    assert (printed.err, caplog.records, recwarn.list) == ("", [], [])
    assert sorted(json.loads(printed.out)["files"]) == sorted(map(str, tmp_path.iterdir()))
    assert b"agent.py" not in (tmp_path / "step.onnx").read_bytes()
    command = [sys.executable, numpy_instruments.__file__, tmp_path, FORMAT_1 / "cells.npy"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert not {"torch", "activeimg", "onnx"} & set(result["modules"])
    assert_same(result["answers"], json.loads((FORMAT_1 / "predictions.json").read_bytes()))


def test_patches_in_onnx(tmp_path):
    assert_varied(export_and_compare(*patch_run(tmp_path, budget=5)))


def test_led_weights_with_a_learned_exit_in_onnx(tmp_path):
    run, images = simulated_run(tmp_path, stop__rule="learned")
    assert run.stop_rule.cost is not None
    assert_varied(export_and_compare(run, images))


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (patch_run, {"channels": 3, "sensor__preview": [5, 7], "sensor__scales": 3}),
        (patch_run, {"dtype": "uint16", "stop__rule": "learned", "agent__encoder": "dense"}),
        (patch_run, {"dtype": "float32", "policy": "greedy", "sensor__patch": 9}),
        (simulated_run, {"light__actions": "codebook", **THREE_COLOURS}),
        (simulated_run, {"camera__colour": True, **THREE_COLOURS}),
        (measured_run, {"agent__encoder": "dense"}),
    ],
)
def test_policies_that_adapt(make, settings, tmp_path, unconverted):
    assert_varied(export_and_compare(*make(tmp_path, **settings)))


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (patch_run, {"policy": "low-res"}),
        (patch_run, {"policy": "full"}),
        (patch_run, {"budget": 1, "sensor__preview": [3, 3]}),
        (simulated_run, {"policy": "full"}),
    ],
)
def test_runs_that_only_read_a_preview_have_no_step(make, settings, tmp_path, unconverted):
    export_and_compare(*make(tmp_path, **settings))
    assert {file.name for file in (tmp_path / "export").iterdir()} == {"agent.json", "start.onnx"}


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (patch_run, {"policy": "fixed"}),
        (simulated_run, {"policy": "fixed"}),
        (simulated_run, {"policy": "dpc"}),
    ],
)
def test_policies_that_do_not_adapt_still_stop_early(make, settings, tmp_path, unconverted):
    expected = export_and_compare(*make(tmp_path, **settings))
    assert len({answer["acquisitions"] for answer in expected}) > 1


@pytest.mark.parametrize(("make", "repeats"), [(patch_run, False), (simulated_run, True)])
def test_the_loop_draws_for_the_random_policy(make, repeats, tmp_path, unconverted):
    few_patches = {} if repeats else {"sensor__patch": 10, "sensor__stride": 5}
    run, specimens = make(tmp_path, policy="random", budget=5, **few_patches)
    activeimg.export(run)
    agent = documented_agent(tmp_path / "export")
    agent.random = np.random.default_rng(0)

    taken = [x["actions"] for x in answers(agent, in_front_of_the_camera(run, specimens))]

    assert len({actions[0] for actions in taken}) > 3
    assert max(map(len, taken)) == 5
    assert any(len(set(actions)) < len(actions) for actions in taken) == repeats


class Pooling(torch.nn.Module):
    def forward(self, inputs):
        return {"probabilities": torch.nn.AdaptiveMaxPool2d(4)(inputs["maps"])}


def test_uneven_pooling_is_exact_and_a_graph_that_disagrees_is_refused():
    inputs = {"maps": torch.randn(1, 2, 3, 14, generator=torch.Generator().manual_seed(0))}
    graph = Graph(Pooling(), inputs, Pooling()(inputs))

    content = to_onnx(graph)

    (found,) = onnxruntime.InferenceSession(content).run(None, {"maps": inputs["maps"].numpy()})
    np.testing.assert_array_equal(found, graph.outputs["probabilities"])
    other = graph._replace(outputs={"probabilities": graph.outputs["probabilities"] + 0.1})
    with pytest.raises(activeimg.UserError, match="differ in probabilities"):
        check_agreement(content, other)
