"""Small tasks with known answers, shared by the tests."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from activeimg import DataSummary, load_config
from activeimg.data.reading import stream_images
from activeimg.runs.config import Config
from activeimg.tasks.leds import LedTask
from activeimg.tasks.patches import PatchTask

QUICK = {
    "agent.width": 32,
    "agent.channels": 8,
    "training.batch_size": 32,
    "training.episodes": 320,
    "training.precision": "32-true",
    "training.device": "cpu",
}
QUICK_FLAGS = [f"--{key}={value}" for key, value in QUICK.items()]
MARK_CLASSES = ("blue", "green", "red")


def write_marked_folder(root, per_class=60, seed=0, mode="RGB"):
    """Non-square noise with one square at a random place. Its colour is the class."""
    random = np.random.default_rng(seed)
    for name, colour in zip(MARK_CLASSES, ((0, 0, 255), (0, 255, 0), (255, 0, 0)), strict=True):
        (root / name).mkdir(parents=True)
        for number in range(per_class):
            pixels = random.integers(0, 20, (20, 30, 3), dtype=np.uint8)
            top, left = random.integers(2, 11), random.integers(2, 21)
            pixels[top : top + 8, left : left + 8] = colour
            Image.fromarray(pixels).convert(mode).save(root / name / f"{number}.png")
    return root


def read_images(files, preprocessing):
    return np.stack(list(stream_images([*map(Path, files)], preprocessing)))


def summary(shape=(1, 12, 12), classes=("a", "b", "c")):
    return DataSummary(shape=shape, classes=classes, mean=[0.5] * shape[0], std=[0.3] * shape[0])


def small_config(**overrides):
    """Dots in keys are written as double underscores."""
    changes = {key.replace("__", "."): value for key, value in overrides.items()}
    return load_config(Config(), overrides={**QUICK, "budget": 3, "sensor.patch": 4, **changes})


def lively_agent(shape=(1, 12, 12), **overrides):
    """A task, and an untrained agent whose actions and answers depend strongly on what it sees."""
    torch.manual_seed(0)
    task = PatchTask(small_config(**overrides), summary(shape))
    agent = task.new_agent()
    with torch.no_grad():
        for name, weight in agent.named_parameters():
            if name.startswith(("policy", "classifier")):
                weight.normal_(0, 0.02 if "table" in name else 0.5)
    return task, agent


def random_images(count, shape=(1, 12, 12), seed=0):
    return torch.rand(count, *shape, generator=torch.Generator().manual_seed(seed))


def pointer_images(count, seed=0):
    """4×20 fields of five tiles. The first points to the one tile that shows the class."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(2, (count,), generator=generator)
    places = torch.randint(4, (count,), generator=generator)
    images = torch.zeros(count, 1, 4, 20)
    for image, label, place in zip(images, labels, places, strict=True):
        image[0, place, :4] = 1
        image[0, 2 * label : 2 * label + 2, 4 + 4 * place : 8 + 4 * place] = 1
    return images, labels


# Digit-like optics, small enough to simulate in no time: 3×3 LEDs, of which five are bright field
LED_QUICK = {
    **QUICK,
    "sensor.kind": "leds",
    "budget": 3,
    "leds": {"layout": "grid", "rows": 3, "columns": 3, "pitch_mm": 9, "wavelengths_nm": 500},
    "optics": {"na": 0.19, "pixel_um": 1.0},
    "specimen": {"model": "phase", "phase_rad": 1.5},
    "light.dose": 20,
    "training.entropy": 0.02,
}
BAR_CLASSES = ("across", "down")


def led_config(**overrides):
    """Dots in keys are written as double underscores."""
    changes = {key.replace("__", "."): value for key, value in overrides.items()}
    return load_config(Config(), overrides={**LED_QUICK, **changes})


def bar_images(count, seed=0):
    """12×16 uint8 images of one bar, and whether it runs down."""
    random = np.random.default_rng(seed)
    images, labels = np.zeros((count, 1, 12, 16), np.uint8), np.arange(count) % 2
    for image, down in zip(images, labels, strict=True):
        top, left = random.integers(2, 5), random.integers(2, 9)
        image[0, top : top + 2 + 4 * down, left : left + 6 - 4 * down] = random.integers(150, 256)
    return images, labels


def write_bar_folder(root, count=200, seed=0):
    for number, (image, label) in enumerate(zip(*bar_images(count, seed), strict=True)):
        (root / BAR_CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(root / BAR_CLASSES[label] / f"{number:03}.png")
    return root


def lively_led_agent(**overrides):
    """An LED task on bars, and an untrained agent that depends strongly on what it sees."""
    torch.manual_seed(0)
    images, labels = map(torch.from_numpy, bar_images(32))
    task = LedTask(
        led_config(**overrides), DataSummary.from_loader([(images, labels)], BAR_CLASSES)
    )
    agent = task.new_agent()
    with torch.no_grad():
        for name, weight in agent.named_parameters():
            if name.startswith(("policy.query", "classifier")):
                weight.normal_(0, 0.5)
    return task, agent
