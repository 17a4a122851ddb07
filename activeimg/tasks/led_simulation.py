"""From ordinary images to their single-LED stacks."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from activeimg.errors import UserError
from activeimg.optics.geometry import direction_sines
from activeimg.optics.imaging import Microscope
from activeimg.optics.specimens import phase_object, stained_object, transmission
from activeimg.precision import full_precision
from activeimg.tasks.augment import augment
from activeimg.tasks.led_layout import positions_mm
from activeimg.tasks.settings import TaskConfig
from activeimg.tasks.summary import as_fields

MAX_VALUES_PER_SPECIMEN = 2**26
ALIKE_ALIGNED = 8  # specimens that share one misalignment, where many are to be sampled
OVERDRAW = 1.25  # a fifth of the draws fall on a limit, so that the corners are trained for too


class Simulation(nn.Module):
    """The specimen model and the optics of a configuration.

    Args:
        image_shape: (C, H, W).

    Attributes:
        stack_shape: (L, C, H, W) of what it returns.
    """

    positions_mm: Tensor

    def __init__(self, config: TaskConfig, image_shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.config, self.tolerance, self.image_shape = config, config.tolerance, image_shape
        optics, positions = config.optics, positions_mm(config.leds)
        assert positions is not None and optics.na is not None and optics.pixel_um is not None
        if config.specimen.model == "stain" and image_shape[0] not in (1, 3):
            raise UserError(
                f"specimen.model stain reads grey or RGB images, not {image_shape[0]} channels. "
                "If these are LED stacks, use the led-stacks preset."
            )
        self.register_buffer("positions_mm", torch.tensor(positions).float(), persistent=False)
        self.margins = [round(config.specimen.margin * side) for side in image_shape[1:]]
        height, width = (n + 2 * x for n, x in zip(image_shape[1:], self.margins, strict=True))
        frame = optics.frame or (height, width)
        wavelengths_um = [nm / 1000 for nm in config.leds.wavelengths_nm]
        _check_size(len(positions), wavelengths_um, optics.na, optics.pixel_um, frame)
        self.microscope = Microscope(
            torch.tensor(direction_sines(positions)).float(),
            wavelengths_um,
            optics.na,
            optics.pixel_um,
            frame,
            optics.defocus_um,
            min_oversampling=math.ceil(max(height / frame[0], width / frame[1])),
        )
        channels = len(wavelengths_um) if config.camera.colour else 1
        self.stack_shape = (len(positions) * config.led_colours, channels, *frame)

    def forward(
        self, images: Tensor, generator: torch.Generator | None = None, vary: bool = False
    ) -> Tensor:
        """(B, L, C, H, W), as shares of the light sent.

        Args:
            vary: Warp each specimen before the optics, and misalign them for the whole batch.
        """
        if images.shape[1:] != self.image_shape:
            raise UserError(
                f"Expected images of shape {self.image_shape} (channels, height, width), "
                f"got {tuple(images.shape[1:])}."
            )
        model, microscope = self.config.specimen, self.microscope
        build = phase_object if model.model == "phase" else stained_object
        with full_precision(images):
            maps = build(as_fields(images), model.phase_rad, self.config.leds.wavelengths_nm)
            maps = F.pad(maps, (self.margins[1],) * 2 + (self.margins[0],) * 2)
            alignment: tuple[Tensor, ...] = ()
            if vary:
                # Gain belongs to the light, and is drawn for each episode.
                maps = augment(maps, self.config.augment.model_copy(update={"gain": 0}), generator)
                alignment = self._misalignment(generator)
            specimens = transmission(maps, microscope.wavelengths_um, microscope.grid)
            frames = microscope(specimens, *alignment)
        if self.config.camera.colour:
            return frames.transpose(1, 2) / frames.shape[1]
        return frames.flatten(1, 2)[:, :, None]

    def _misalignment(self, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
        """The LEDs' directions and the defocus, with the array and the focus out of place."""
        limits = self.tolerance
        draws = torch.rand(4, generator=generator, device=self.positions_mm.device) * 2 - 1
        draws = (OVERDRAW * draws).clamp(-1, 1)
        positions = self.positions_mm + limits.led_shift_mm * draws[:3]
        defocus_um = self.microscope.defocus_um + limits.defocus_um * draws[3]
        return F.normalize(positions, dim=1)[:, :2], defocus_um


def _check_size(
    positions: int, wavelengths_um: list[float], na: float, pixel_um: float, frame: tuple[int, int]
) -> None:
    samples_per_side = max(4 * na * pixel_um / min(wavelengths_um), 1)
    values = positions * len(wavelengths_um) * math.prod(frame) * samples_per_side**2
    finest_grid = math.prod(frame) * (2 * (na + 1) * pixel_um / min(wavelengths_um) + 1) ** 2
    if max(values, finest_grid) > MAX_VALUES_PER_SPECIMEN:
        raise UserError(
            f"Simulating one specimen takes {max(values, finest_grid):,.0f} samples, and the limit "
            f"is {MAX_VALUES_PER_SPECIMEN:,}. Use fewer LEDs or a smaller optics.frame, and check "
            "that optics.pixel_um is a pixel's size at the specimen."
        )
