import pytest
import torch
from support import QUICK, led_config

import activeimg
from activeimg.data import load_specimens
from activeimg.evaluation.outcomes import play
from activeimg.learners.exiting import exit_loss


def test_exits_are_those_of_backward_induction():
    """A second look gains nothing, and a third gains 0.3: worth two looks at under 0.15 each."""
    scores = torch.tensor([0.6, 0.6, 0.9])[:, None] > torch.linspace(0.005, 0.995, 100)
    costs = torch.tensor([0.1, 0.2, 0.4])
    logits = torch.zeros(3, 1, 3, requires_grad=True)
    optimiser = torch.optim.Adam([logits], 0.1)
    for _ in range(200):
        optimiser.zero_grad()
        exit_loss(logits.expand(3, 100, 3), scores.float(), costs).backward()
        optimiser.step()
    assert (logits[:2, 0] > 0).tolist() == [[False, True, True], [False, False, True]]


@pytest.fixture(scope="module")
def patch_run(marked_folder, tmp_path_factory):
    learned = {"stop.rule": "learned", "reward.cost": 0.025, "sensor.preview": None}
    overrides = {**QUICK, **learned, "training.episodes": 8000, "sensor.patch": 8}
    out = tmp_path_factory.mktemp("exit") / "run"
    return activeimg.train("images", data=marked_folder, out=out, overrides=overrides)


def test_a_sweep_of_the_cost_trades_accuracy_for_acquisitions(patch_run):
    score = activeimg.evaluate(patch_run, split="all")
    curve = {point["cost"]: point for point in score["exit_curve"]}
    cheap, chosen, dear = curve[min(curve)], curve[0.025], curve[max(curve)]
    assert (score["early_stop"]["cost"], score["early_stop"]["confidence"]) == (0.025, None)
    assert score["early_stop"]["mean_acquisitions"] == chosen["mean_acquisitions"]
    assert cheap["mean_acquisitions"] > chosen["mean_acquisitions"] > dear["mean_acquisitions"]
    # It earns more than any rule that ignores what was seen.
    blind = max(x - 0.025 * n for n, x in enumerate(score["accuracy_by_step"], start=1))
    assert chosen["accuracy"] - 0.025 * chosen["mean_acquisitions"] > blind


def test_exiting_in_the_loop_is_what_the_scores_assume(patch_run):
    images = load_specimens(patch_run.config.data).images
    full = play(patch_run.agent, patch_run.task, images)
    stopped = play(patch_run.agent, patch_run.task, images, stop_rule=patch_run.stop_rule)
    assert (stopped.acquisitions == full.stop_steps(patch_run.stop_rule) + 1).all()
    assert len(set(stopped.acquisitions)) > 1


def test_a_chosen_cost_moves_the_exit_and_leaves_the_weights_alone(bar_folder, tmp_path):
    runs = [
        activeimg.train(
            led_config(stop__rule="learned", stop__cost=x), data=bar_folder, out=tmp_path / str(x)
        )
        for x in (0.001, 0.1)
    ]
    assert [run.stop_rule.cost for run in runs] == [0.001, 0.1]
    assert runs[0].folder.weights.read_bytes() == runs[1].folder.weights.read_bytes()
