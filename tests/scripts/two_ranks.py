"""A user's own DDP fit. Each rank writes what it saw into the folder of the second argument."""

import sys
from pathlib import Path

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

import activeimg
from activeimg.learners import a2c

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
torch.save(seen, out / f"rank{trainer.global_rank}.pt")
