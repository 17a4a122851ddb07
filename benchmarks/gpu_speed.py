"""On a GPU: whether captured steps agree with eager ones, and how fast each is.

The task is six 8×8 looks at MNIST, at batch 1024. The targets on an H100 are 300,000 episodes a
second, and 1.2% test error within 5 s.

    python benchmarks/gpu_speed.py [--data DIR]
"""

import argparse
import time

import lightning
import torch

import activeimg

BATCH = 1024


def fit(options, steps, captured):
    """The learner, the seconds of its fit, and its test error."""
    settings = {"batch_size": BATCH, "cuda_graph": captured}
    config = activeimg.load_config("mnist-patches", data=options.data, training=settings)
    data = activeimg.SpecimenDataModule(config)
    data.batches_per_epoch = steps
    learner = activeimg.ActorCritic(config, data.summary)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(
        max_steps=steps, accelerator=options.device, devices=1, limit_val_batches=0, **quiet
    )
    began = time.perf_counter()
    trainer.fit(learner, data)  # which ends by copying the weights back, and so waits for the GPU
    seconds = time.perf_counter() - began
    return learner, seconds, 1 - trainer.test(learner, data, verbose=False)[0]["test/accuracy"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    eager, captured = (fit(options, 6, x)[0].parameters() for x in (False, True))
    gap = torch.cat([(a - b).flatten() for a, b in zip(eager, captured, strict=True)]).abs()
    print(f"After six steps, the weights differ by {gap.mean():.1e} on average")
    for name, is_captured in (("eager", False), ("captured", True)):
        _, seconds, error = fit(options, options.steps, is_captured)
        rate = options.steps * BATCH / seconds
        print(f"{name}: {rate:,.0f} episodes a second, {error:.2%} error after {seconds:.1f} s")
