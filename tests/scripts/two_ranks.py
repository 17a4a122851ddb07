"""A user's own DDP fit. Each rank writes what it saw into the folder of the second argument.

That folder's leds.yaml gives a second task, which is fitted twice.
"""

import sys
from pathlib import Path

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

import activeimg
from activeimg.learners import a2c
from activeimg.optics.camera import Camera

folder, out = sys.argv[1], Path(sys.argv[2])
sizes = {"agent.width": 16, "agent.channels": 4, "training.batch_size": 8}
config = activeimg.load_config("images", data=folder, overrides=sizes)
data = activeimg.SpecimenDataModule(config)
learner = activeimg.ActorCritic(config, data.summary)
seen = {"batches": [], "actions": [], "scores": []}
rollout = a2c.rollout


def noted_update(images, labels, generator):
    seen["batches"].append(images)
    return a2c.ActorCritic.update(learner, images, labels, generator)


def noted_rollout(*arguments, **options):
    episodes = rollout(*arguments, **options)
    seen["actions"].append(episodes.trajectory.actions)
    return episodes


learner.update, a2c.rollout = noted_update, noted_rollout
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = lightning.Trainer(max_steps=4, accelerator="cpu", devices=2, **quiet)
trainer.fit(learner, data)

prime = data.splits["test"] = data.splits["train"][::2][:37]
specimens = (torch.from_numpy(x[prime]) for x in (data.specimens.images, data.specimens.labels))
own_loader = DataLoader(TensorDataset(*specimens), batch_size=6)
for source in ({"datamodule": data}, {"dataloaders": own_loader}):
    seen["scores"] += trainer.test(learner, **source, verbose=False)
alone = learner.score(own_loader.dataset.tensors, 0)
run = activeimg.save_run(out / "run", learner, data)
seen |= {"weights": learner.state_dict(), "alone": alone, "stop": run.stop_rule.confidence}

a2c.rollout, expose = rollout, Camera.expose
config = activeimg.load_config(out / "leds.yaml")


def fit_leds():
    """The weights, and what the camera would make of even light at each of its readings."""
    data, noise = activeimg.SpecimenDataModule(config), {"train": [], "validate": []}
    learner = activeimg.ActorCritic(config, data.summary)
    trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", devices=2, **quiet)

    def noted_expose(camera, photons, generator, *arguments, **options):
        if trainer.state.stage in noise:
            twin = generator.clone_state()
            even = expose(camera, torch.full((1, 1, 8, 8), 20.0), twin, *arguments, **options)
            noise[trainer.state.stage.value].append(even)
        return expose(camera, photons, generator, *arguments, **options)

    Camera.expose = noted_expose
    trainer.fit(learner, data)
    return {"weights": learner.state_dict(), "noise": noise}


seen["leds"] = fit_leds(), fit_leds()
torch.save(seen, out / f"rank{trainer.global_rank}.pt")
