"""Exposing a specimen under each LED in turn."""

import numpy as np

from activeimg.errors import UnreadableError, UserError
from activeimg.hardware.guard import check_exposure, lit_ms
from activeimg.hardware.live_sensors import Expose, Purpose
from activeimg.hardware.pixels import Box
from activeimg.hardware.plausibility import NO_LIGHT, SATURATED
from activeimg.hardware.rig import LedRig

WELL_SHARE = 0.25  # of the camera's range that a clear bright field fills, by default
DARK_FIELD_FACTOR = 8
LIMIT_SHARE = 0.6  # of a position's limits, which leaves room for retakes and the devices' delays
SATURATED_SHARE = 0.001
DIMMEST = 0.01  # the share of the light sent that a bright-field frame must show


class StackRecipe:
    """The dose of each frame, checked against the limits before any light goes on.

    Args:
        bright: (L,) bool, the LEDs that are expected to be bright field.
        is_measured: Whether a calibration found that.
        dose: Photons a pixel for those. None takes as much as the camera and the limits allow.
        stacks_per_position: The most specimens that share one position's limits.

    Attributes:
        doses: (L,) photons a pixel.
    """

    def __init__(
        self,
        rig: LedRig,
        bright: np.ndarray,
        is_measured: bool,
        dose: float | None,
        stacks_per_position: int,
    ) -> None:
        self.rig, self._must_be_bright = rig, bright & is_measured
        alone = (rig.drive.light(weights, 1.0) for weights in np.eye(len(bright)))
        self._rates = np.array([light.photons_per_ms for light in alone])
        most = 0.999 * rig.scope.limits.exposure_ms[1] * self._rates
        full = (rig.pixels.max_count - rig.pixels.offset) * rig.electrons_per_count
        doses = np.minimum(WELL_SHARE * full, most) if dose is None else np.full(len(bright), dose)
        longer = np.minimum(DARK_FIELD_FACTOR * doses, np.maximum(most, doses))
        self.doses = np.where(bright, doses, longer)
        if dose is None:
            self.doses *= min(LIMIT_SHARE / (stacks_per_position * self._share_of_limits()), 1)
        if (needed := stacks_per_position * self._share_of_limits()) > 1:
            raise UserError(
                f"The stacks of one position need {needed:.2g} times the light that "
                "limits.light_ms or limits.dose allows. Raise the limit, or lower --dose."
            )
        for exposure_ms in self.doses / self._rates:
            check_exposure(exposure_ms, rig.scope)

    def take(self, expose: Expose, box: Box | None) -> np.ndarray:
        """(L, C, H, W) float32, as shares of the light sent."""
        pixels = self.rig.pixels
        readout = pixels.readout(pixels.checked(pixels.field(box)))

        def frame(led: int, purpose: Purpose) -> np.ndarray:
            weights = (np.arange(len(self.doses)) == led).astype(float)
            for dose in (float(self.doses[led]) / n for n in (1, 4, 16)):
                counts = expose(self.rig.drive.light(weights, dose), readout.region, purpose)
                if (counts >= pixels.max_count).mean() <= SATURATED_SHARE:
                    return self.rig.electrons(counts, readout) / dose
            raise UnreadableError(SATURATED)

        stack = np.stack([frame(led, "look") for led in range(len(self.doses))])
        means = stack.mean(axis=(2, 3)).sum(1)
        brightest = int(means.argmax())
        if min(means[brightest], *means[self._must_be_bright], 1) < DIMMEST:
            raise UnreadableError(NO_LIGHT)
        # Dark frames are normal, so only a repeat shows that the light lasted to the end.
        if frame(brightest, "check").mean() < stack[brightest].mean() / 2:
            raise UnreadableError(NO_LIGHT)
        return stack

    def _share_of_limits(self) -> float:
        """Of one stack, with the frame that it repeats."""
        rig, limits = self.rig, self.rig.scope.limits
        lights = [
            rig.drive.light(*x) for x in zip(np.eye(len(self.doses)), self.doses, strict=True)
        ]
        times = np.array([lit_ms(light, rig.scope) for light in lights])
        sent = times * self._rates
        light_share = (times.sum() + times.min()) / limits.light_ms
        return float(max(light_share, (sent.sum() + sent.min()) / (limits.dose or np.inf)))
