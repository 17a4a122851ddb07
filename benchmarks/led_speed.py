"""Training from stored LED stacks, and the simulator beside deepinv's operator.

Both use the optics of `mnist-leds`: 25 LEDs and 28×28 frames.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import lightning
import numpy as np
import torch
from deepinv.physics import Ptychography

import activeimg
from activeimg.tasks.led_simulation import Simulation

STACKS = 4000
BATCH = 128
ADAM = {"agent.encoder": "dense", "training.matrix_learning_rate": None}
NETWORKS = {
    "dense, as many weights as the peer, AdamW": {**ADAM, "agent.width": 384},
    "dense, as wide as the peer, AdamW": {**ADAM, "agent.width": 256},
    "dense, as wide as the peer, Muon": {"agent.encoder": "dense", "agent.width": 256},
    "the CNN of mnist-leds, Muon": {"agent.width": 256},
}


def fastest(work: Callable[[], object], repeats: int = 5) -> float:
    """Seconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def time_simulators(simulation: Simulation) -> None:
    """deepinv gets the same grid, pupil and LEDs, with tilts rounded to whole bins as it needs."""
    scope = simulation.microscope
    side, binning = scope.grid[0], scope.grid[0] // scope.frame[0]
    na_per_bin = float(scope.wavelengths_um[0]) / (scope.frame[0] * scope.pixel_um)
    sines = torch.fft.fftshift(torch.fft.fftfreq(side, 1 / side)) * na_per_bin
    pupil = (sines[:, None] ** 2 + sines**2 <= scope.na**2).to(torch.complex64)
    shifts = (scope.sines.flip(1) / na_per_bin).round().long()
    peer = Ptychography(img_size=(1, side, side), probe=pupil[None], shifts=shifts)

    def with_deepinv(specimens: torch.Tensor) -> torch.Tensor:
        spectra = torch.fft.fftshift(torch.fft.fft2(specimens, norm="ortho"), dim=(2, 3))
        return torch.nn.functional.avg_pool2d(peer.A(spectra), binning)

    specimens = torch.exp(2j * torch.rand(BATCH, 1, side, side))
    ours = fastest(lambda: scope(specimens))
    # It gets whichever batch size suits it best.
    theirs = min(
        fastest(lambda size=size: [with_deepinv(x) for x in specimens.split(size)], repeats=3)
        for size in (1, 4, 16, BATCH)
    )
    print(
        f"Stacks a second: {BATCH / ours:.0f}, deepinv {BATCH / theirs:.0f}: {theirs / ours:.1f}×"
    )


def time_training(stacks: Path, steps: int, peer: float | None) -> None:
    for name, network in NETWORKS.items():
        overrides = {
            **network,
            "training.batch_size": BATCH,
            "stop.rule": "learned",
            "augment.shift": 0,
        }
        config = activeimg.load_config("led-stacks", data=stacks, overrides=overrides)
        data = activeimg.SpecimenDataModule(config)
        data.batches_per_epoch = steps
        model = activeimg.ActorCritic(config, data.summary)
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_steps=steps,
            limit_val_batches=0,
            enable_model_summary=False,
            **quiet,
        )
        started = time.perf_counter()
        trainer.fit(model, data)
        rate = steps * BATCH / (time.perf_counter() - started)
        weights = sum(weight.numel() for weight in model.agent.parameters())
        against = f": {rate / peer:.1f}× the peer" if peer else ""
        print(f"{name} ({weights:,} weights): {rate:,.0f} episodes a second{against}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--peer", type=float, help="the peer's episodes a second on this machine")
    options = parser.parse_args()
    simulation = Simulation(activeimg.load_config("mnist-leds"), (1, 28, 28))
    time_simulators(simulation)
    with tempfile.TemporaryDirectory() as folder:
        stacks = simulation(torch.rand(STACKS, 1, 28, 28))[:, :, 0].clamp(min=0).numpy()
        np.savez(Path(folder, "stacks.npz"), stacks=stacks, labels=np.arange(STACKS) % 10)
        time_training(Path(folder, "stacks.npz"), options.steps, options.peer)


if __name__ == "__main__":
    main()
