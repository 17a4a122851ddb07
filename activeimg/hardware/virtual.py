"""A microscope made of stored specimens, for trying a run without hardware."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from activeimg.errors import UserError
from activeimg.hardware.protocol import Description, Lighting, Region
from activeimg.hardware.scope import ScopeConfig, VirtualConfig
from activeimg.optics.geometry import orientation
from activeimg.tasks.base import Task
from activeimg.tasks.led_layout import positions_mm
from activeimg.tasks.led_simulation import Simulation
from activeimg.tasks.leds import LedTask
from activeimg.tasks.summary import as_fields

SPACING_UM = 1000.0
NOMINAL_EXPOSURE_MS = 10.0
TARGET_PARALLAX = 3.0  # pixels, at the edge of the pupil

Slide = Literal["field", "diffuser", "target"]


class VirtualScope:
    """Specimen n lies at x = 1000 (n + 1) µm. Anywhere else is `slide`, an empty field at first.

    An exposure of 10 ms gives a patch run its stored image, and one LED the run's dose.

    Args:
        images: Reads the (C, H, W) specimens in turn.
    """

    def __init__(
        self, task: Task, images: Callable[[], Iterator[np.ndarray]], settings: VirtualConfig
    ) -> None:
        self.task, self.settings, self._images = task, settings, images
        self.slide: Slide = "field"
        self._optics = (
            _LedOptics(task, settings) if isinstance(task, LedTask) else _Lamp(task, settings)
        )
        description = self.describe()
        random = np.random.default_rng(settings.seed)
        errors = settings.led_brightness * random.uniform(-1, 1, description.lighting.count)
        self._brightness = settings.gain * (1 + errors)
        y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in description.frame), indexing="ij")
        self._shading = 1 - settings.vignetting * (x**2 + y**2) / 2
        self.levels = np.zeros(description.lighting.count)
        self._cursor: tuple[int, Iterator[np.ndarray]] = (0, images())
        self._scene: np.ndarray | None = None

    def with_defaults(self, scope: ScopeConfig) -> ScopeConfig:
        """A scope's settings, with what its maker would know of this instrument filled in."""
        limits = {"x_um": scope.limits.x_um or (0.0, 1e12), "y_um": scope.limits.y_um or (0.0, 0.0)}
        return scope.changed(limits=limits, **self._optics.known_settings(scope))

    def describe(self) -> Description:
        return replace(self._optics.description, has_stage=True)

    def light(self, levels: np.ndarray) -> None:
        self.levels = levels

    def dark(self) -> None:
        self.levels = np.zeros_like(self.levels)

    def snap(self, region: Region, exposure_ms: float) -> np.ndarray:
        scene = self._optics.slide(self.slide) if self._scene is None else self._scene
        top_level = self._optics.description.lighting.levels - 1
        amounts = self.levels / top_level * self._brightness * exposure_ms / NOMINAL_EXPOSURE_MS
        # A threaded BLAS would fight torch for the cores.
        light = np.einsum("l,lchw->chw", amounts, scene) * self._shading
        top, left, height, width, _ = region
        counts = self._optics.counts(light[:, top : top + height, left : left + width])
        return counts[0] if len(counts) == 1 else counts.transpose(1, 2, 0)

    def move(self, x_um: float, y_um: float) -> None:
        wanted, (number, images) = round(x_um / SPACING_UM) - 1, self._cursor
        if wanted < number:
            number, images = 0, self._images()
        image = None
        while number <= wanted and (image := next(images, None)) is not None:
            number += 1
        self._cursor = number, images
        self._scene = None if image is None else self._optics.scene(image)

    def close(self) -> None:
        self._scene = None


class _Lamp:
    """Scenes are (1, C, H, W), from 0 to 1. The stored images already hold their camera's noise."""

    def __init__(self, task: Task, settings: VirtualConfig) -> None:
        _refuse_optics(settings, "a patch run")
        files = task.summary.preprocessing
        self.dtype = np.dtype(files.dtype if files else "uint16")
        channels, height, width = self.shape = task.summary.shape
        self.description = Description((height, width), 8 * self.dtype.itemsize, channels=channels)

    def known_settings(self, scope: ScopeConfig) -> dict[str, dict[str, float]]:
        return {"camera": {"white_count": scope.camera.white_count or np.iinfo(self.dtype).max}}

    def scene(self, image: np.ndarray) -> np.ndarray:
        return as_fields(torch.tensor(image)).numpy()[None]

    def slide(self, slide: Slide) -> np.ndarray:
        return np.full((1, *self.shape), 0.8)

    def counts(self, light: np.ndarray) -> np.ndarray:
        return np.rint(light.clip(0, 1) * np.iinfo(self.dtype).max).astype(self.dtype)


class _LedOptics:
    """Scenes are (L, C, H, W) photons in the nominal exposure."""

    def __init__(self, task: LedTask, settings: VirtualConfig) -> None:
        self.task, config = task, task.config
        self.camera = replace(task.sensor.camera, noise=settings.noise and config.camera.noise)
        self.generator = torch.Generator().manual_seed(settings.seed)
        count, channels, height, width = task.sensor.shape
        steps, colours = config.leds.levels - 1, len(set(task.leds.colours.tolist()))
        # About 256 levels, among which are all of the run's
        lighting = Lighting(count, steps * max(255 // steps, 1) + 1, colours)
        self.description = Description(
            (height, width),
            self.camera.bit_depth,
            lighting,
            channels,
            pixel_um=config.optics.pixel_um,
        )
        self.simulation, self._slides = None, dict[Slide, np.ndarray]()
        if task.simulation is None:
            _refuse_optics(settings, "measured stacks")
            return
        positions = positions_mm(config.leds)
        assert positions is not None
        turn = orientation(settings.led_mirror, settings.led_rotation_deg)
        positions[:, :2] = positions[:, :2] @ turn.T + settings.led_shift_mm
        leds = {"layout": "table", "positions_mm": positions.tolist(), "offset_mm": (0, 0)}
        optics = {"defocus_um": config.optics.defocus_um + settings.defocus_um}
        self.simulation = Simulation(config.changed(leds=leds, optics=optics), task.summary.shape)

    def known_settings(self, scope: ScopeConfig) -> dict[str, dict[str, float]]:
        rate = scope.leds.photons_per_ms or self.task.dose / NOMINAL_EXPOSURE_MS
        return {"leds": {"photons_per_ms": rate}, "camera": {"scale": scope.camera.scale or 1}}

    def scene(self, image: np.ndarray) -> np.ndarray:
        stack = (self.simulation or self.task.stacks)(torch.tensor(image)[None])
        return self.task.sensor.photons * stack[0].numpy()

    def slide(self, slide: Slide) -> np.ndarray:
        if slide not in self._slides:
            self._slides[slide] = self.task.dose * self._slide_shares(slide)
        return self._slides[slide]

    def counts(self, light: np.ndarray) -> np.ndarray:
        reading = self.camera.expose(torch.from_numpy(light).float(), self.generator).numpy()
        return np.rint(reading / self.camera.electrons_per_count + self.camera.offset).astype(
            np.uint16
        )

    def _slide_shares(self, slide: Slide) -> np.ndarray:
        shape = self.task.sensor.shape
        even = np.full(shape, 1 / shape[1])
        if slide == "diffuser":
            return 0.1 * even
        if self.simulation is None:
            if slide == "target":
                raise UserError("A virtual scope of measured stacks has no target to defocus.")
            return even * self.task.leds.bright_field[:, None, None, None]
        config, size = self.simulation.config, shape[2:]
        assert config.optics.na and config.optics.pixel_um
        specks = torch.rand(1, 1, *size, generator=torch.Generator().manual_seed(0)) < 0.05
        target = config.changed(
            specimen={"model": "stain", "phase_rad": 0, "margin": 0},
            optics={"defocus_um": TARGET_PARALLAX * config.optics.pixel_um / config.optics.na},
        )
        return Simulation(target, (1, *size))(1 - 0.8 * specks * (slide == "target"))[0].numpy()


def _refuse_optics(settings: VirtualConfig, what: str) -> None:
    names = {"led_shift_mm", "led_rotation_deg", "led_mirror", "defocus_um"}
    for name in settings.model_dump(include=names, exclude_defaults=True):
        raise UserError(f"virtual.{name} needs simulated optics, and cannot apply to {what}.")
