"""The LED task: its sensor, agent and reward, built from settings."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.agents.agent import Agent
from activeimg.agents.classifiers import LinearClassifier
from activeimg.agents.frame_networks import (
    Blocks,
    FrameEncoder,
    FrameScale,
    PupilEdge,
    StackEncoder,
    SumMemory,
)
from activeimg.agents.pattern_policies import AdaptivePatterns, FixedPatterns, GivenPatterns
from activeimg.agents.policies import AdaptivePolicy, FixedPolicy, RandomPolicy
from activeimg.data import Preprocessing
from activeimg.episodes.environment import SensorEnvironment
from activeimg.errors import UserError
from activeimg.optics.camera import Camera
from activeimg.optics.levels import drive_levels, quantise
from activeimg.optics.patterns import far_apart
from activeimg.sensors.leds import LedSensor
from activeimg.tasks.base import Task
from activeimg.tasks.led_layout import crossing_leds, measured_array, simulated_array
from activeimg.tasks.led_patterns import CLASSICAL, classical_sequence, codebook
from activeimg.tasks.led_simulation import ALIKE_ALIGNED, Simulation
from activeimg.tasks.led_variation import StackVariation
from activeimg.tasks.settings import TaskConfig
from activeimg.tasks.summary import DataSummary, FrameStatistics, as_fields

VALUES_FOR_STATISTICS = 2**22


class LedTask(Task):
    """Exposures under LED patterns, of measured stacks or of images behind simulated optics.

    Attributes:
        simulation: None for measured stacks.
        frame_mean, frame_std: (L, C) electrons under each LED at the full dose, before noise.
        crossing: (L,) bool, the LEDs that training moves to both sides of the pupil's edge.
        codebook: (A, L), or None where an action is its weights.
    """

    dose: float
    codebook: Tensor | None

    def __init__(self, config: TaskConfig, summary: DataSummary) -> None:
        super().__init__(config, summary)
        self.dose = config.light.dose
        self.simulation: Simulation | None = None
        if config.data.source == "led-stacks":
            files = _stack_preprocessing(config, summary)
            count = len(files.kept_frames)
            shape = (count, summary.shape[0] // count, *summary.shape[1:])
            frames = summary.frames or FrameStatistics.of(summary.sample().unflatten(1, shape[:2]))
            brightness = np.sum(frames.mean, axis=1)
            if brightness.max() <= 0:
                raise UserError("The stacks hold no light. Check data.stacks.dark_offset.")
            self.leds, self.optics = measured_array(config, files, brightness), "synthesised"
            self.crossing = np.zeros(count, dtype=bool)
            # Unless the files say how much light was sent, all of the brightest LED's arrived.
            photons = self.dose / float(files.clear_level or brightness.max())
            if files is not summary.preprocessing:
                summary = summary.model_copy(update={"preprocessing": None})
        else:
            self.leds, self.optics = simulated_array(config), "simulated"
            self.simulation = Simulation(config, summary.shape)
            shape, photons = self.simulation.stack_shape, self.dose
            self.crossing = crossing_leds(config)
            frames = summary.frames or self._simulated_statistics(summary.sample(), self.simulation)
        self.summary = summary.model_copy(update={"frames": frames})
        self.frame_mean, self.frame_std = (
            photons * torch.tensor(x) for x in (frames.mean, frames.std)
        )

        is_full = config.policy == "full"
        self.looks = 0 if is_full else config.budget
        self.preview_acquisitions = len(self.leds) if is_full else 0
        self.full_samples = len(self.leds) * shape[2] * shape[3]
        camera = Camera(**config.camera.model_dump(exclude={"colour"}))
        self._sensor = LedSensor(shape, photons, camera, whole_stack=is_full)
        named = codebook(config.light, self.leds) if _uses_codebook(config) else {}
        self.pattern_names = list(named)
        patterns = self._quantised(np.array(list(named.values()))) if named else None
        self.register_buffer("codebook", patterns, persistent=False)
        self.variation = StackVariation(config, self.leds, shape[2:], self.simulation is not None)

    @property
    def sensor(self) -> LedSensor:
        return replace(self._sensor, codebook=self.codebook)  # which follows the task's device

    @property
    def values_per_specimen(self) -> int:
        return math.prod(self._sensor.shape)

    def describe(self) -> str:
        count = int(self.acquisitions_by_step[-1])
        origin = "simulated" if self.simulation else "synthesised from measured frames"
        return (
            f"{count} exposure{'s' * (count != 1)} with {len(self.leds)} LEDs, at a dose of "
            f"{self.dose:g} photon{'s' * (self.dose != 1)} a pixel each ({origin})"
        )

    def action_name(self, action: Any) -> str:
        """A codebook's name, or each lit LED's number and level, as in `6:15+8:7`."""
        if self.pattern_names:
            return self.pattern_names[action]
        levels = drive_levels(torch.as_tensor(action), self.config.leds.levels).long().tolist()
        return "+".join(f"{number}:{level}" for number, level in enumerate(levels) if level)

    def stacks(
        self, images: Tensor, generator: torch.Generator | None = None, vary: bool = False
    ) -> Tensor:
        """(B, L, C, H, W). A batch that already has five axes is returned as it is."""
        if images.ndim == 5:
            return images
        if self.simulation is not None:
            return self.simulation(images, generator, vary)
        if images.shape[1:] != self.summary.shape:
            raise UserError(
                f"Expected stacks of shape {self.summary.shape} (frames, height, width), "
                f"got {tuple(images.shape[1:])}."
            )
        return as_fields(images).unflatten(1, self._sensor.shape[:2])

    def environment(
        self, images: Tensor, labels: Tensor | None = None, generator: torch.Generator | None = None
    ) -> SensorEnvironment:
        return self._environment(self.sensor, self.stacks(images), labels, generator)

    def training_environment(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None = None
    ) -> SensorEnvironment:
        variation = self.variation(len(images), generator)
        sensor = replace(self.sensor, variation=variation, quick_noise=True)
        return self._environment(sensor, self.stacks(images, generator, True), labels, generator)

    def new_agent(self) -> Agent:
        settings, blocks = self.config.agent, Blocks(self._sensor.shape[1:])
        scale = FrameScale(self.frame_mean, self.frame_std, self.config.camera.read_noise)
        depth, rows, columns = blocks.shape
        edge = self._new_edge()
        encoder: FrameEncoder | StackEncoder
        if self.looks:
            encoder = FrameEncoder(scale, blocks, self.codebook, edge)
        else:
            encoder = StackEncoder(scale, blocks, edge)
        sums = encoder.sums * depth, rows, columns
        return Agent(
            encoder=encoder if self.looks else None,
            memory=SumMemory(sums, settings.encoder, settings.channels, settings.width, self.looks),
            policy=self._new_policy() if self.looks else None,
            classifier=LinearClassifier(settings.width, len(self.summary.classes)),
            preview_encoder=None if self.looks else encoder,
            exit_policy=self._new_exit_policy(),
        )

    @property
    def _edge_leds(self) -> np.ndarray:
        """(L,) bool."""
        assert self.summary.frames is not None
        return np.isin(np.arange(len(self.leds)), self.summary.frames.edge_leds)

    def _new_edge(self) -> PupilEdge | None:
        if not self._edge_leds.any():
            return None
        at_edge, light = torch.from_numpy(self._edge_leds), self.frame_mean.sum(1)
        inside = light[torch.from_numpy(self.leds.bright_field) & ~at_edge]
        usual = inside.mean() if len(inside) else self.dose
        return PupilEdge(at_edge, torch.where(at_edge, usual, light))

    def _new_policy(self) -> nn.Module:
        policy, settings, levels = self.config.policy, self.config.agent, self.config.leds.levels
        if policy in CLASSICAL:
            brightness = self.frame_mean.sum(1).numpy()
            lit = classical_sequence(policy, self.config.light, self.leds, brightness, self.looks)
            return GivenPatterns(self._quantised(lit))
        # Only light from the pupil's edge shows a phase object's coarse shape. From even light,
        # all exposures would settle on one such LED, which a shift one way then darkens.
        is_phase = self.config.specimen.model == "phase"
        start = far_apart(self.leds, self._edge_leds & is_phase, self.looks)
        if self.codebook is None and policy == "fixed":
            return FixedPatterns(len(self.leds), self.looks, levels, start)
        if self.codebook is None:
            reading = settings.width, settings.feature_gradient
            return AdaptivePatterns(len(self.leds), self.looks, levels, *reading, start)
        if policy == "random":
            return RandomPolicy(len(self.codebook))
        # Patterns that share LEDs share what is learned about them.
        features = F.normalize(self.codebook, dim=1)
        if policy == "fixed":
            return FixedPolicy(features, self.looks)
        return AdaptivePolicy(features, self.looks, settings.width, settings.feature_gradient)

    def _environment(
        self,
        sensor: LedSensor,
        stacks: Tensor,
        labels: Tensor | None,
        generator: torch.Generator | None,
    ) -> SensorEnvironment:
        sensor = replace(sensor, preview_generator=generator)
        # A second exposure under one pattern brings new photons, so it may be repeated.
        return SensorEnvironment(
            sensor, stacks, self.looks, labels, self.reward, generator, repeats=True
        )

    def _simulated_statistics(self, images: Tensor, simulation: Simulation) -> FrameStatistics:
        """As in training: each small group of specimens has a misalignment of its own."""
        every = 1 + len(images) * math.prod(simulation.stack_shape) // VALUES_FOR_STATISTICS
        generator = torch.Generator().manual_seed(0)
        groups = images[::every].split(ALIKE_ALIGNED)
        frames = FrameStatistics.of(torch.cat([simulation(x, generator, True) for x in groups]))
        # So few draws may not have taken each LED to both sides of the edge.
        clear = 1 / simulation.stack_shape[1]
        return frames.model_copy(
            update={
                "lowest": tuple(np.where(self.crossing, 0, frames.lowest).tolist()),
                "highest": tuple(np.where(self.crossing, clear, frames.highest).tolist()),
                "edge_leds": tuple(np.flatnonzero(self.crossing).tolist()),
            }
        )

    def _quantised(self, patterns: np.ndarray) -> Tensor:
        return quantise(torch.from_numpy(patterns).float(), self.config.leds.levels)


def _uses_codebook(config: TaskConfig) -> bool:
    """`greedy` and `random` are defined on a set of choices, whatever `light.actions` says."""
    learned = config.policy in ("adaptive", "fixed")
    return config.policy in ("greedy", "random") or (learned and config.light.actions == "codebook")


def _stack_preprocessing(config: TaskConfig, summary: DataSummary) -> Preprocessing:
    """That of the stacks' files. Stacks from a user's own loader are taken as they come."""
    if summary.preprocessing is not None and summary.preprocessing.leds is not None:
        return summary.preprocessing
    frames, height, width = summary.shape
    leds = frames // 3 if config.camera.colour else frames
    return Preprocessing(channels=frames, height=height, width=width, dtype="float32", leds=leds)
