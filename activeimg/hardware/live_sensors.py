"""Sensors that an instrument stands behind, so that the training loop can drive it."""

from collections.abc import Callable
from typing import Literal, cast

import numpy as np
import torch
from torch import Tensor

from activeimg.errors import UserError
from activeimg.hardware import plausibility
from activeimg.hardware.guard import Light, check_exposure, dimmed, lit_ms
from activeimg.hardware.led_drive import lamp_levels
from activeimg.hardware.led_map import match_leds
from activeimg.hardware.pixels import Box, Pixels
from activeimg.hardware.protocol import Region
from activeimg.hardware.rig import LedRig, Rig
from activeimg.runs.run import Run
from activeimg.sensors.base import Sensor
from activeimg.tasks.leds import LedTask
from activeimg.tasks.patches import PatchTask

SCALE_ADVICE = "Set camera.scale to the camera pixels along one of the run's."

Purpose = Literal["find", "look", "check"]
Expose = Callable[[Light, Region, Purpose], np.ndarray]
"""Returns (C, rows, columns) counts: from an instrument, or from a record."""


class LiveSensor:
    """One specimen at a time. Making one checks the instrument against the run, in the dark."""

    pixels: Pixels
    repeats: bool
    measurement_shape: tuple[int, ...]

    def __init__(self, simulated: Sensor) -> None:
        self.num_actions, self.preview_cost = simulated.num_actions, simulated.preview_cost
        self.cost = simulated.cost

    def begin(self, expose: Expose, box: Box | None) -> None:
        """Turn to the specimen in a box of the camera, or in the scope's own field."""
        self._expose, self.field = expose, self.pixels.checked(self._place(box))

    def finding_light(self) -> Light:
        """That of the frame which a detector reads."""
        raise NotImplementedError

    def prepare(self, specimens: Tensor) -> Tensor:
        return specimens

    def preview(self, specimens: Tensor) -> Tensor | None:
        raise NotImplementedError

    def measure(
        self, prepared: Tensor, action: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        raise NotImplementedError

    def finish(self) -> None:
        """Raise `UnreadableError` for a fault that only the instrument can show."""

    def _place(self, box: Box | None) -> Box:
        return self.pixels.field(box)


def live_sensor(run: Run, rig: Rig) -> LiveSensor:
    if isinstance(run.task, LedTask):
        return LiveLeds(run.task, rig)
    return LivePatches(cast(PatchTask, run.task), run.preprocessing.dtype, rig)


class LiveLeds(LiveSensor):
    repeats = True

    def __init__(self, task: LedTask, rig: Rig) -> None:
        super().__init__(task.sensor)
        self.task, self.simulated, self.scope = task, task.sensor, rig.scope
        lighting, (count, channels, *size) = rig.description.lighting, task.sensor.shape
        self.measurement_shape = task.sensor.shape[1:]
        if lighting.count < count:
            raise UserError(
                f"The run has {count} LEDs and the instrument {lighting.count}, so it cannot show "
                "the run's patterns. Name an LED array in the scope file, or use a run of patches."
            )
        _check_channels(channels, rig)
        files = task.summary.preprocessing
        in_order = np.arange(count) if count == lighting.count else None
        if files is not None and files.leds and count + len(files.dropped_frames) == lighting.count:
            in_order = np.array(files.kept_frames)
        if files is not None and files.resizes and rig.scope.camera.scale is None:
            raise UserError(f"The run's stacks were resized by data.size. {SCALE_ADVICE}")
        lights = match_leds(task.config, task.leds, lighting, rig.scope.leds, in_order)
        # Only now, since more levels would not mend a light that lacks the run's LEDs
        if lighting.levels < task.config.leds.levels:
            raise UserError(
                f"The run uses {task.config.leds.levels} brightness levels, but the instrument has "
                f"{lighting.levels}. Train with --leds.levels {lighting.levels}."
            )
        self.rig = LedRig(rig, task.config, lights, (size[0], size[1]))
        self.pixels = self.rig.pixels
        self.expected = plausibility.LedExpectation(task, self.pixels.max_count)
        weights, doses = self.expected.probe_weights, self.expected.probe_doses
        self._probe = self.rig.drive.light(weights, doses * task.dose)
        self._seen: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._check_limits()

    def finding_light(self) -> Light:
        return self.rig.finding_light(self.task.leds.bright_field, self.task.dose)

    def preview(self, specimens: Tensor) -> Tensor | None:
        self._seen = []
        if not self.simulated.whole_stack:
            return None
        return torch.stack([self._frame(lit) for lit in np.eye(len(self.task.leds))])[None]

    def measure(
        self, prepared: Tensor, action: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        return self._frame(self.simulated.weights(action).numpy()[0])[None]

    def finish(self) -> None:
        """An unusually faint last frame costs one more, from the brightest LED."""
        for weights, counts, _ in self._seen:
            self.expected.check_counts(weights, counts)
        weights, _, electrons = self._seen[-1]
        if not self.expected.shows_light(weights, electrons):
            readout = self.pixels.readout(self.field)
            counts = self._expose(self._probe, readout.region, "check")
            self.expected.check_probe(self.rig.electrons(counts, readout))

    def _frame(self, weights: np.ndarray) -> Tensor:
        readout = self.pixels.readout(self.field)
        counts = self._expose(self.rig.drive.light(weights, self.task.dose), readout.region, "look")
        electrons = self.rig.electrons(counts, readout)
        self._seen.append((weights, counts, electrons))
        return torch.from_numpy(electrons)

    def _check_limits(self) -> None:
        """The dimmest LED alone takes longest, and all at once are quickest."""
        drive, task = self.rig.drive, self.task
        dimmest = np.arange(len(drive.rates)) == drive.rates.argmin()
        extremes = [drive.light(x / x.sum(), task.dose) for x in (dimmest, drive.rates)]
        for light in (*extremes, self._probe):
            check_exposure(light.exposure_ms, self.scope)
        frames = int(task.acquisitions_by_step[-1])
        least = frames * min(lit_ms(x, self.scope) * x.photons_per_ms for x in extremes)
        if (limit := self.scope.limits.dose) is not None and least > limit * (1 + 1e-6):
            raise UserError(
                f"A full episode sends at least {least:g} photons a pixel, past limits.dose of "
                f"{limit:g}. Train at a lower light.dose or budget."
            )


class LivePatches(LiveSensor):
    repeats = False

    def __init__(self, task: PatchTask, file_type: str, rig: Rig) -> None:
        super().__init__(task.sensor)
        self.simulated, camera = task.sensor, rig.scope.camera
        self.measurement_shape = task.sensor.measurement_shape
        channels, height, width = task.summary.shape
        _check_channels(channels, rig)
        if rig.scope.limits.dose is not None:
            raise UserError("limits.dose is for LED runs. For patches, set limits.light_ms.")
        if camera.field is not None and camera.scale is None:
            raise UserError(f"Training images may have been resized. {SCALE_ADVICE}")
        self.white = camera.white_count or _white_count(task, file_type, rig.description.bit_depth)
        self.pixels = rig.pixels((height, width), camera.scale or 1, usual_offset=0.0)
        levels = lamp_levels(rig.description.lighting, rig.scope.leds.lamp)
        self.light = dimmed(Light(levels, camera.exposure_ms), rig.description.lighting)
        check_exposure(self.light.exposure_ms, rig.scope)
        self.expected = plausibility.PatchExpectation(
            task.summary, self.white, self.pixels.dark_value, self.pixels.max_count
        )
        self._seen: list[plausibility.Sighting] = []

    def finding_light(self) -> Light:
        return self.light

    def preview(self, specimens: Tensor) -> Tensor | None:
        self._seen = []
        if self.simulated.preview_size is None:
            return None
        return torch.from_numpy(self._read(None, self.simulated.preview_size, "look"))[None]

    def measure(
        self, prepared: Tensor, action: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        patch = self.simulated.patch
        parts = (
            Box(top, left, side, side) for top, left, side in self.simulated.boxes(int(action))
        )
        return torch.from_numpy(
            np.stack([self._read(x, (patch, patch), "look") for x in parts])[None]
        )

    def finish(self) -> None:
        """A blank patch is normal, so a doubtful one costs a look at what should not be blank."""
        if self._seen[0].part is None:
            self.expected.check_counts(self._seen[0])
        if not self.expected.is_doubtful(self._seen, self.pixels.size):
            return
        earlier = [x for x in self._seen if x.part is not None and not self.expected.is_blank(x)]
        if earlier:
            brightest = max(earlier, key=lambda sighting: sighting.values.mean())
            self._read(brightest.part, brightest.values.shape[1:], "check")
            self.expected.check_repeat(brightest, self._seen[-1])
        else:
            self._read(None, self.pixels.size, "check")
            self.expected.check_field(self._seen[-1])

    def _place(self, box: Box | None) -> Box:
        """A box is stretched to the model's size, as the training images were."""
        return box or self.pixels.field()

    def _read(self, part: Box | None, samples: tuple[int, int], purpose: Purpose) -> np.ndarray:
        readout = self.pixels.readout(self.field, part, samples)
        counts = self._expose(self.light, readout.region, purpose)
        values = self.pixels.values(counts, readout) / self.white
        self._seen.append(plausibility.Sighting(part, counts, values))
        return values


def _check_channels(channels: int, rig: Rig) -> None:
    if channels != rig.description.channels:
        raise UserError(
            f"The run reads {channels} colour channel(s), but the camera gives "
            f"{rig.description.channels}. Train on images from this camera."
        )


def _white_count(task: PatchTask, file_type: str, bit_depth: int) -> float:
    """The top of the training files' range, if they can have come from such a camera."""
    if file_type == "uint8":
        fits, trained = bit_depth == 8, "8-bit files"
    elif task.summary.is_dim:
        fits, trained = 8 < bit_depth <= 14, "16-bit files that use only 14 bits or fewer"
    else:
        fits, trained = bit_depth > 12, "16-bit files that use more than 12 bits"
    if not fits:
        raise UserError(
            f"The camera has {bit_depth} bits, but the run was trained on {trained}. Set "
            "camera.white_count to the count that stands for the top of those files' range."
        )
    return float(np.iinfo(file_type).max)
