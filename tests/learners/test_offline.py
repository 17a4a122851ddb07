"""Learning from a log, and scoring a policy on one."""

import json

import numpy as np
import pytest
import torch
from support import QUICK
from torch import nn

import activeimg
from activeimg import DataSummary, UserError, load_config, new_learner
from activeimg.agents.agent import predicting
from activeimg.agents.distributions import Categorical
from activeimg.agents.policies import RandomPolicy
from activeimg.cli.main import main
from activeimg.data.signpost import CLASSES, CORNERS, HINTS, SIGNPOST, draw, layouts
from activeimg.episodes.loop import rollout
from activeimg.evaluation.off_policy import off_policy_accuracy
from activeimg.hardware.logged import read_log
from activeimg.runs.inputs import open_inputs
from activeimg.runs.split_record import SplitRecord
from activeimg.tasks.signpost import solve_signpost


def signposts(count, seed):
    every, random = layouts(), np.random.default_rng(seed)
    drawn = random.choice(len(every.labels), count, p=every.probabilities)
    return torch.from_numpy(draw(every.symbols[drawn], random)), torch.from_numpy(
        every.labels[drawn]
    )


class Script(nn.Module):
    """Reads a hint twice over, or the signpost and then its corner."""

    def __init__(self, looks_ahead):
        super().__init__()
        self.looks_ahead = looks_ahead

    def forward(self, state, mask):
        choice = torch.full_like(state.remaining, HINTS[len(state.history)])
        if self.looks_ahead and state.history:
            quadrant = state.history[0][1][:, 0, 0, ::2, ::2].flatten(1).argmax(1)
            choice = torch.tensor(CORNERS)[quadrant]
        elif self.looks_ahead:
            choice.fill_(SIGNPOST)
        return Categorical(nn.functional.one_hot(choice, 9))


class LastBar(nn.Module):
    def forward(self, state):
        if not state.history:
            return torch.zeros(len(state.remaining), 2)
        tile = state.history[-1][1][:, 0, 0]
        return torch.stack([tile[:, 1, 0], tile[:, 0, 1]], 1)


@pytest.fixture(scope="module")
def scripted():
    config = load_config("signpost", overrides={"agent.width": 8, "agent.channels": 2})
    learner = new_learner(config, DataSummary.from_loader([signposts(50, 0)], CLASSES))

    def agent(policy):
        made = learner.task.new_agent()
        made.policy, made.classifier = policy, LastBar()
        return made

    def log(policy, count, seed=0):
        images, labels = signposts(count, seed)
        generator, logger = torch.Generator().manual_seed(seed), agent(policy)
        with predicting(logger):
            played = rollout(logger, learner.task.environment(images), generator=generator)
        return played.trajectory, labels

    return agent, log


@pytest.mark.parametrize(("name", "looks_ahead"), [("optimal", True), ("greedy", False)])
def test_the_interval_covers_the_exact_value_of_a_policy(name, looks_ahead, scripted):
    agent, log = scripted
    exact, target = round(solve_signpost()[name], 9), agent(Script(looks_ahead))
    results = [off_policy_accuracy(target, *log(RandomPolicy(9), 10_000, n)) for n in range(12)]
    assert sum(x["accuracy_ci"][0] <= exact <= x["accuracy_ci"][1] for x in results) >= 11
    assert np.mean([x["accuracy"] for x in results]) == pytest.approx(exact, abs=0.025)
    assert np.mean([x["effective_n"] for x in results]) == pytest.approx(10_000 / 72, rel=0.1)
    assert all(np.ptp(x["accuracy_ci"]) < 0.2 for x in results)


def test_repeats_of_few_units_widen_the_interval(scripted):
    agent, log = scripted
    logged, labels = log(Script(False), 30)
    repeats = torch.arange(30).repeat(20)
    logged.probabilities.copy_(nn.functional.one_hot(logged.actions, 9))
    arguments = agent(Script(False)), logged.select(repeats), labels[repeats]
    alone = off_policy_accuracy(*arguments)["accuracy_ci"]
    shared = off_policy_accuracy(*arguments, units=repeats.numpy())["accuracy_ci"]
    assert np.ptp(shared) > 4 * np.ptp(alone)
    with pytest.raises(UserError, match="worth 30 of"):
        off_policy_accuracy(*arguments, specimens=repeats.numpy())


def test_a_log_that_is_too_small_or_never_takes_the_action_is_refused(scripted):
    agent, log = scripted
    with pytest.raises(UserError, match="an estimate needs 100"):
        off_policy_accuracy(agent(Script(True)), *log(RandomPolicy(9), 3000))
    logged, labels = log(Script(False), 3000)
    certain = logged._replace(probabilities=nn.functional.one_hot(logged.actions, 9).float())
    with pytest.raises(UserError, match="never would"):
        off_policy_accuracy(agent(Script(True)), certain, labels)


def test_early_stops_are_scored_where_they_stopped_and_bound_the_full_budget(scripted):
    agent, log = scripted
    logged, labels = log(RandomPolicy(9), 20_000)
    target = agent(Script(True))
    whole = off_policy_accuracy(target, logged, labels)
    assert (whole["estimated"], whole["accuracy"]) == ("full_budget", 1)
    assert whole["full_budget_ci"] == whole["accuracy_ci"]

    # Stop on one reading of the first look. The signpost alone leaves the class to chance.
    stops = logged.measurements[0, :, 0, 0, ::2, ::2].flatten(1).argmax(1) == 0
    logged.alive[1, stops], logged.probabilities[1, stops] = False, 0
    found = off_policy_accuracy(target, logged, labels)
    assert found["estimated"] == "logged_stops"
    assert found["stopped_early"] == pytest.approx(1 / 4, abs=0.05)
    assert found["accuracy_ci"][0] < 1 - 1 / 8 < found["accuracy_ci"][1] < 1
    assert found["full_budget_ci"][0] < 1 - 1 / 4 + 0.05 and found["full_budget_ci"][1] == 1


def test_a_run_that_stops_early_scores_itself_on_its_own_record(marked_run, tmp_path, monkeypatch):
    monkeypatch.setattr("activeimg.evaluation.off_policy.LEAST_EFFECTIVE_SIZE", 10)
    activeimg.acquire(marked_run, scope="virtual", out=tmp_path, limit=20)
    own = activeimg.estimate(marked_run, tmp_path, logged_by=marked_run)
    assert own["estimated"] == "logged_stops" and own["effective_n"] == pytest.approx(own["n"])
    assert own["accuracy"] == pytest.approx(own["logged_accuracy"])


def learned_from(logged, labels, updates):
    config = load_config("signpost", learner="offline")
    learner = new_learner(config, DataSummary.from_loader([signposts(50, 0)], CLASSES))
    optimiser = learner.configure_optimizers()
    for _ in range(updates):
        optimiser.zero_grad()
        learner.update(logged, labels, None)[0].backward()
        optimiser.step()
    return learner


def test_it_stays_within_the_actions_of_its_log(scripted):
    logged, labels = scripted[1](Script(False), 256)
    learner = learned_from(logged, labels, updates=3)
    learner.agent.policy.scores.fine_table.data[:, SIGNPOST] = 1000  # an overestimate
    assert (learner.predict_step(signposts(100, 1)).actions == HINTS[:2]).all()


@pytest.fixture(scope="module")
def recorded(marked_folder, tmp_path_factory):
    """A random policy's run on few positions, and its record of every specimen."""
    out = tmp_path_factory.mktemp("recorded")
    sizes = {"budget": 2, "sensor.patch": 16, "sensor.stride": 16, "training.episodes": 2000}
    job = {"data": marked_folder, "policy": "random", "overrides": {**QUICK, **sizes}}
    run = activeimg.train("images", out=out / "logger", **job)
    activeimg.acquire(run, scope="virtual", out=out / "record", split="all", explore=True)
    return run, out / "record"


def test_a_record_gives_the_measurements_of_the_simulated_sensor(recorded, marked_folder):
    run, record = recorded
    log = read_log([record], run, None)
    files = [marked_folder / name for name in log.names]
    images = torch.from_numpy(np.stack(list(open_inputs(run, files).images()))) / 255
    sensor, logged = run.task.sensor, log.trajectory
    expected = sensor.measure(sensor.prepare(images), logged.actions[0])
    assert torch.allclose(logged.measurements[0], expected, atol=1e-5)
    assert torch.allclose(logged.preview, sensor.preview(images), atol=1e-4)
    assert torch.allclose(logged.log_probs.exp(), torch.tensor(1 / sensor.num_actions))
    assert [run.classes[x] for x in log.labels] == [name.split("/")[0] for name in log.names]
    assert activeimg.replay(run, record) == {"n": 180, "different": []}


def test_it_learns_from_a_record_and_a_table_without_the_specimens(
    recorded, marked_folder, tmp_path, monkeypatch, capsys
):
    run, record = recorded
    names = read_log([record], run, None).names
    rows = (f"{name.upper()}; {name.split('/')[0]}" for name in names)
    (tmp_path / "labels.csv").write_text("\n".join(["File;Class", *rows]), encoding="utf-8")
    offline = {"records": record, "logged_by": run.folder.path, "labels": tmp_path / "labels.csv"}
    job = {"policy": "adaptive", "learner": "offline", "overrides": {"offline": offline}}
    with monkeypatch.context() as patch:
        patch.setattr("activeimg.learners.datamodule.load_specimens", None)
        learned = activeimg.train(run.folder.config, out=tmp_path / "run", **job)

    scores = activeimg.evaluate(learned)
    assert scores["accuracy"] > 0.8
    assert scores["n"] == activeimg.evaluate(run)["n"]
    splits = SplitRecord.read(learned.folder.split)
    trained_on = {key.partition(" ")[2] for x in splits.specimens["train"].values() for key in x}
    assert len(splits.patients["logged"]) > 60 and set(splits.patients["logged"]) < trained_on

    logger = str(run.folder.path)
    command = ["estimate", logger, str(record), "--logged-by", logger, "--json"]
    assert main(command) == 2
    assert "72 logged episodes are worth 72" in capsys.readouterr().err
    monkeypatch.setattr("activeimg.evaluation.off_policy.LEAST_EFFECTIVE_SIZE", 50)
    assert main(command) == 0
    own = json.loads(capsys.readouterr().out)
    assert own["accuracy"] == pytest.approx(own["logged_accuracy"])
    assert (own["n"], own["n_left_out"]) == (72, len(trained_on))


def test_another_pass_explores_anew_and_the_test_split_is_not_learned_from(recorded, tmp_path):
    run, records = recorded[0], [tmp_path / "first", tmp_path / "second"]
    for record in records:
        activeimg.acquire(run, scope="virtual", out=record, explore=True, limit=12)
    first, second = (read_log([record], run, None).trajectory.actions for record in records)
    assert not torch.equal(first, second)
    offline = {"offline": {"records": records, "logged_by": run.folder.path}}
    job = {"policy": "adaptive", "learner": "offline", "overrides": offline}
    with pytest.raises(UserError, match="nothing to learn from"):
        activeimg.train(run.folder.config, out=tmp_path / "run", **job)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"budget": 3}, "budget is 3, but the records"), ({"offline.logged_by": None}, "give both")],
)
def test_records_that_do_not_fit_the_settings_are_refused(overrides, message, recorded, tmp_path):
    run, record = recorded
    overrides = {"offline.records": record, "offline.logged_by": run.folder.path, **overrides}
    job = {"policy": "adaptive", "learner": "offline", "overrides": overrides}
    with pytest.raises(UserError, match=message):
        activeimg.train(run.folder.config, out=tmp_path / "run", **job)
    assert not (tmp_path / "run").exists()


def test_an_early_stop_counts_as_cut_short_and_an_unexplored_action_as_certain(
    marked_run, tmp_path
):
    activeimg.acquire(marked_run, scope="virtual", out=tmp_path, limit=10)
    logged = read_log([tmp_path], marked_run, None).trajectory
    assert not logged.alive[-1].all()
    assert torch.equal(logged.truncated[-1], ~logged.alive[-1])
    assert not logged.log_probs.any()


def test_an_action_that_is_logged_only_in_other_states_is_not_taken(scripted):
    logged, labels = scripted[1](Script(True), 128)
    learner = learned_from(logged, labels, updates=100)
    learner.agent.policy.scores.fine_table.data[:, CORNERS[0]] = 1000
    actions = learner.predict_step(signposts(128, 0)).actions
    assert np.array_equal(actions.T, logged.actions)
