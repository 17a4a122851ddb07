"""The manual's loop on instruments written from the manual alone. Nothing here imports torch."""

import json
import re
import sys
from pathlib import Path

import numpy as np

MANUAL = Path(__file__).parents[2] / "docs" / "export.md"


def documented_agent(folder):
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(code, names)
    return names["ExportedAgent"](folder)


def area_means(pixels, rows, columns):
    channels, height, width = pixels.shape
    fine = pixels.repeat(rows, axis=1).repeat(columns, axis=2)
    return fine.reshape(channels, rows, height, columns, width).mean(axis=(2, 4))


class PatchReader:
    def __init__(self, about, image):
        self.about, self.image = about, image

    def preview(self):
        return area_means(self.image, *self.about["preview"]["shape"][1:])

    def acquire(self, action):
        patch, margin = self.about["patch"], action["boxes"][-1][2]
        field = np.pad(self.image, [(0, 0), (margin, margin), (margin, margin)])
        return [
            area_means(field[:, margin + top :, margin + left :][:, :side, :side], patch, patch)
            for top, left, side in action["boxes"]
        ]


class LedMicroscope:
    """Of a stack (L, C, H, W) of the photons that a whole dose from each LED gives."""

    def __init__(self, about, photons):
        self.camera, self.photons = about["camera"], photons

    def preview(self):
        return self.counts(self.photons)

    def acquire(self, action):
        shares = np.divide(action["levels"], np.sum(action["levels"]))
        np.testing.assert_allclose(action["shares"], shares, atol=1e-6)
        return self.counts(np.tensordot(shares, self.photons, 1))

    def counts(self, photons):
        counts = np.rint(photons / self.camera["electrons_per_count"]) + self.camera["offset"]
        return counts.clip(0, 2 ** self.camera["bit_depth"] - 1).astype(np.uint16)


def name_of(action):
    lit = (f"{number}:{level}" for number, level in enumerate(action.get("levels", ())) if level)
    return action.get("name") or "+".join(lit)


def answers(agent, specimens):
    """In the form of `predict`'s."""
    instrument = PatchReader if agent.about["sensor"] == "patches" else LedMicroscope
    results = [agent.classify(instrument(agent.about, specimen)) for specimen in specimens]
    return [
        {
            "file": str(number),
            "label": label,
            "confidence": confidence,
            "acquisitions": sum(action.get("acquisitions", 1) for action in actions),
            "actions": [name_of(action) for action in actions],
        }
        for number, (label, confidence, actions) in enumerate(results)
    ]


if __name__ == "__main__":
    found = answers(documented_agent(sys.argv[1]), np.load(sys.argv[2]))
    print(json.dumps({"answers": found, "modules": list(sys.modules)}))
