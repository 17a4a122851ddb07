"""Time `Trainer.fit` on the short MNIST schedule, in epochs of a peer implementation.

    python benchmarks/time_to_accuracy.py --peer-epoch SECONDS [--data MNIST] [--episodes N ...]

SECONDS is the time of one training epoch of kevinzakka/recurrent-visual-attention at its defaults
on the same machine, which its progress bar prints. Each schedule is fixed beforehand, runs to its
end, and is then scored once. Run it on a quiet machine.
"""

import argparse
import json
import resource
import time
from pathlib import Path

import lightning

import activeimg
from activeimg.learners.fitting import choose_precision

SCHEDULE = Path(__file__).parents[1] / "experiments" / "mnist-fast.yaml"


def measure(data: str | None, episodes: int | None, seed: int, split: str) -> dict[str, float]:
    overrides = {"training.episodes": episodes} if episodes else {}
    config = activeimg.load_config(SCHEDULE, data=data, seed=seed, overrides=overrides)
    module = activeimg.SpecimenDataModule(config)
    model = activeimg.ActorCritic(config, module.summary)
    steps = config.training.episodes // config.training.batch_size
    trainer = lightning.Trainer(
        max_steps=steps,
        accelerator="cpu",
        precision=choose_precision(config.training, "cpu"),
        limit_val_batches=0,  # the peer's epoch is timed without validation too
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )
    start = time.perf_counter()
    trainer.fit(model, module)
    seconds = time.perf_counter() - start
    loader = module.test_dataloader() if split == "test" else module.val_dataloader()
    (scores,) = trainer.test(model, loader, verbose=False)
    return {
        "episodes": steps * config.training.batch_size,
        "seed": seed,
        f"{split}_error_percent": round(100 * (1 - scores["test/accuracy"]), 2),
        "seconds": round(seconds, 1),
        "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,  # on Linux
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-epoch", type=float, required=True, metavar="SECONDS")
    parser.add_argument("--data", help="the MNIST folder (default: download)")
    parser.add_argument("--episodes", type=int, nargs="+", default=[150_000, None])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--split", choices=["test", "val"], default="test")
    options = parser.parse_args()
    for episodes in options.episodes:
        for seed in options.seeds:
            result = measure(options.data, episodes, seed, options.split)
            result["peer_epochs"] = round(result["seconds"] / options.peer_epoch, 2)
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
