import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import wandb
import yaml
from PIL import Image
from support import QUICK, QUICK_FLAGS
from wandb import wandb_agent
from wandb_runs import isolated_wandb, offline_runs, refusing_server

import activeimg
from activeimg.evaluation.held_out import score_run
from activeimg.learners.callbacks import RunCheckpoint
from activeimg.reporting import wandb_results
from activeimg.reporting.wandb_logging import grouped, log_comparison, log_run, wandb_logger
from activeimg.runs.folder import RunFolder
from activeimg.runs.shareable import shareable_settings

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
PATIENT = "Doe-Jane"
ON = {**QUICK, "wandb.enabled": True}


@pytest.fixture(autouse=True, scope="module")
def few_episodes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wandb_results, "EPISODES_DRAWN", 1)
        yield


@pytest.fixture
def offline(tmp_path):
    with isolated_wandb(tmp_path, MODE="offline") as patch:
        yield patch


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is most of a logged run's time."""
    monkeypatch.setattr(wandb_results, "log_validation", lambda logger, run: None)


@pytest.fixture(scope="module")
def keyless(marked_folder, tmp_path_factory):
    """A run on patients' files that asked for W&B with no key, and all that it logged."""
    root = tmp_path_factory.mktemp("keyless")
    for number, file in enumerate(sorted(marked_folder.glob("*/*.png"))):
        (folder := root / PATIENT / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"{PATIENT}{number % 20}_{file.name}")
    overrides = {**ON, "data.group_pattern": rf"({PATIENT}\d+)_"}
    with isolated_wandb(root) as patch:
        patch.setattr(sys, "argv", ["activeimg", "train", f"--data={root / PATIENT}"])
        run = activeimg.train("images", data=root / PATIENT, out=root / "run", overrides=overrides)
    return run, *offline_runs(root / "run")


@pytest.fixture(scope="module")
def compared(led_run, tmp_path_factory):
    """What an LED run logs with its images, and then its comparison, twice."""
    out = tmp_path_factory.mktemp("groups") / "bars"
    folder = RunFolder(shutil.copytree(led_run.folder.path, out / "adaptive"))
    config = grouped(led_run.config.changed(wandb={"enabled": True, "images": True}), out)
    folder.write_config(config)
    run = activeimg.load_run(folder.path)
    evaluation = score_run(run, None, "test")
    comparison = {"policies": {"adaptive": evaluation.summary}, "verdict": "It pays."}
    with isolated_wandb(out.parent, MODE="offline"):
        with wandb_logger(config, folder) as logger:
            log_run(logger, run)
        for _ in range(2):
            log_comparison(config, out, [folder.read_manifest()["id"]], comparison)
    return *offline_runs(folder.path), *offline_runs(out)


def test_without_a_key_every_metric_is_logged_offline(keyless):
    run, logged = keyless
    written = np.genfromtxt(run.folder.metrics, delimiter=",", names=True, deletechars="")
    assert {"train/reward", "train/entropy", "val/accuracy_1"} < set(written.dtype.names)
    for key in set(written.dtype.names) - {"step"}:
        assert logged.column(key) == pytest.approx(written[key][~np.isnan(written[key])]), key
    assert min(logged.column("train/episodes_per_second")) > 0
    assert logged.config["training"]["episodes"] == 320
    assert logged.exits == [0]


def test_the_final_scores_and_episodes_are_those_of_validation(keyless):
    run, logged = keyless
    score, episodes = activeimg.evaluate(run, split="val"), logged.table("episodes/table")
    assert logged.column("final/n") == [score["n"]] != [activeimg.evaluate(run)["n"]]
    assert logged.column("by_step/accuracy") == score["accuracy_by_step"]
    assert len(episodes) == score["n"]
    assert np.mean([x["correct"] for x in episodes]) == score["early_stop"]["accuracy"]
    assert all(len(x["actions"].split()) == x["acquisitions"] for x in episodes)


def test_no_name_or_specimen_is_uploaded_unasked(keyless):
    run, logged = keyless
    staged = [Path(entry.local_path) for entry in logged.artifacts[0].manifest.contents]
    assert PATIENT in run.folder.split.read_text(encoding="utf-8")
    for file in (logged.log, *staged, *filter(Path.is_file, logged.files.rglob("*"))):
        assert PATIENT.encode() not in file.read_bytes(), file
    for key in ("episodes/figure", "episodes/animation"):
        pixels = np.array(Image.open(logged.media(key)).convert("RGB"))
        # Every specimen is a saturated square on black, and lettering has little black.
        assert (pixels.max(2) < 30).mean() < 0.02
        assert not (np.sort(pixels, 2) == (0, 0, 255)).all(2).any()


def test_specimens_are_uploaded_when_asked(compared):
    frame = np.array(Image.open(compared[0].media("episodes/animation")).convert("L"))
    assert frame[80:240, 240:400].std() > 20


def test_the_model_artifact_is_a_run_folder(keyless, marked_folder, tmp_path):
    run, logged = keyless
    for entry in logged.artifacts[0].manifest.contents:
        shutil.copy(entry.local_path, tmp_path / entry.path)
    images = marked_folder / "red"
    assert activeimg.predict(tmp_path, images) == activeimg.predict(run, images)
    assert activeimg.evaluate(tmp_path, data=marked_folder)["n"] == 180


def test_a_users_own_files_are_named_without_their_folders(tmp_path):
    own = {"model": f"{tmp_path}/net.py:Net", "weights": tmp_path / "net.pt", "frozen": True}
    shared = shareable_settings(activeimg.load_config("images", data=tmp_path, classifier=own))
    assert str(tmp_path) not in str(shared)
    assert shared["classifier"]["model"] == "net.py:Net"


def test_a_comparison_is_one_group_with_one_verdict(compared):
    _, verdict, again = compared
    assert [x.start.run_group for x in compared] == ["bars"] * 3
    assert verdict.start.run_id == again.start.run_id != compared[0].start.run_id
    assert verdict.summary["verdict"] == "It pays."
    assert verdict.table("comparison/at_the_full_budget")[0]["Policy"] == "adaptive"


@pytest.mark.filterwarnings("ignore:Pydantic V1 style")
def test_the_dashboard_shows_only_keys_that_are_logged(keyless, compared):
    script = runpy.run_path(str(EXPERIMENTS / "wandb_dashboard.py"))
    workspace, shown = script["dashboard"]("lab", "cells"), []
    assert workspace._to_model()
    for panel in (panel for section in workspace.sections for panel in section.panels):
        fields = ("x", "y", "metrics", "media_keys", "table_name")
        keys = np.hstack([getattr(panel, name, []) for name in fields]).tolist()
        assert keys
        shown += keys
    assert set(shown) <= {key for run in (keyless[1], *compared) for key in run.keys}


def test_a_resumed_run_is_the_same_run(marked_folder, tmp_path, offline, no_figures):
    def interrupt(*_):
        raise KeyboardInterrupt

    options = {"data": marked_folder, "out": tmp_path / "run", "overrides": ON}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunCheckpoint, "on_validation_end", interrupt)
        activeimg.train("images", **options)
    activeimg.train("images", resume=True, **options)
    first, second = offline_runs(tmp_path / "run")
    assert first.start.run_id == second.start.run_id
    assert first.exits != second.exits == [0]
    assert second.column("trainer/global_step")[-1] == 9


def test_an_open_run_is_joined_and_keeps_its_own_config(marked_run, tmp_path, offline, caplog):
    folder = RunFolder(shutil.copytree(marked_run.folder.path, tmp_path / "run"))
    config = marked_run.config.changed(
        wandb={"enabled": True, "model": False}, data={"path": str(tmp_path / "gone")}
    )
    folder.write_config(config)
    with wandb.init(config={"seed": 7}) as theirs:
        with wandb_logger(config, folder) as logger:
            logger.log_metrics({"ours": 1})
            log_run(logger, activeimg.load_run(folder.path))
        theirs.log({"afterwards": 2})
    (logged,) = offline_runs(tmp_path)
    assert {"ours", "afterwards"} <= logged.keys
    assert [logged.config[key] for key in ("seed", "activeimg_seed", "budget")] == [7, 0, 5]
    assert not logged.artifacts
    assert "no final scores" in caplog.text


def test_a_server_that_refuses_the_key_leads_to_an_offline_run(marked_run, tmp_path, caplog):
    folder = RunFolder(shutil.copytree(marked_run.folder.path, tmp_path / "run"))
    config = marked_run.config.changed(wandb={"enabled": True})
    with (
        refusing_server() as url,
        isolated_wandb(tmp_path, API_KEY="0" * 40, BASE_URL=url),
        wandb_logger(config, folder) as logger,
    ):
        logger.log_metrics({"kept": 1})
    assert "logging offline" in caplog.text
    assert offline_runs(folder.path)[0].column("kept") == [1]


def test_the_sweep_runs_as_wandb_agent_starts_it(marked_folder, tmp_path, offline, no_figures):
    sweep = yaml.safe_load((EXPERIMENTS / "sweep.yaml").read_bytes())
    chosen = {
        key: choice.get("value") or choice.get("min") or choice["values"][0]
        for key, choice in sweep["parameters"].items()
    }
    chosen |= {"training.episodes": 320, "augment.flips": True, "sensor.preview": None, "budget": 2}
    template = [x.replace("mnist-patches", "images") for x in sweep["command"]]
    template[4:4] = [f"--data={marked_folder}", *QUICK_FLAGS]
    offline.chdir(tmp_path)
    for name, value in {"SWEEP_ID": "s1", "PROJECT": "theirs", "RUN_ID": ""}.items():
        offline.setenv(f"WANDB_{name}", value)
    offline.setenv("WANDB_SWEEP_PARAM_PATH", "")  # so that what the agent sets is undone
    offline.setattr(wandb_agent, "AgentProcess", SimpleNamespace)
    agent = SimpleNamespace(
        _sweep_command=template, _run_processes={}, _function=None, _in_jupyter=False
    )
    agent._forward_signals = False
    arguments = {key: {"value": value} for key, value in chosen.items()}
    order = {"run_id": "trial1", "program": sweep["program"], "args": arguments}

    wandb_agent.Agent._command_run(agent, order)
    command = agent._run_processes["trial1"].command
    assert {"--training.weight_decay=1e-05", "--training.matrix_learning_rate=None"} < set(command)
    offline.setattr(sys, "argv", command[command.index(sweep["program"]) :])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(EXPERIMENTS.parent / sweep["program"]), run_name="__main__")

    run = activeimg.load_run(tmp_path / "runs" / "sweep-s1" / "trial1")
    training, (logged,) = run.config.training, offline_runs(run.folder.path)
    assert (training.weight_decay, training.matrix_learning_rate) == (1e-5, None)
    assert run.config.augment.flips and run.task.looks == 2
    start = logged.start
    assert (start.run_id, start.sweep_id, start.project) == ("trial1", "s1", "theirs")
    assert run.folder.read_manifest()["wandb_id"] == "trial1"
    assert sweep["metric"]["name"] in logged.keys
