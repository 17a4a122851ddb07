"""The data behind the report's episode viewer."""

import base64
import io
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from activeimg.evaluation.held_out import Evaluation
from activeimg.reporting.pictures import coloured, display_range
from activeimg.reporting.samples import Episode, sample_episodes

MOST_EPISODES = 36
FEWEST_EPISODES = 3  # the third is the most confident mistake
PICTURE_BYTES = 2_000_000  # after which no episode is added
PICTURE_SIDE = 256  # pixels


def viewer_data(evaluation: Evaluation) -> dict[str, Any]:
    """Episodes that refer to their pictures by number, so that each is stored once."""
    pictures, episodes = _Pictures(), []
    for episode in islice(sample_episodes(evaluation), MOST_EPISODES):
        episodes.append(_described(episode, evaluation.run.classes, pictures))
        if len(episodes) >= FEWEST_EPISODES and sum(map(len, pictures)) > PICTURE_BYTES:
            break
    return {"episodes": episodes, "pictures": list(pictures)}


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


class _Pictures(dict[str, int]):
    """From each picture's URL to its number."""

    def add(self, picture: np.ndarray) -> int:
        """Store an (H, W, 3) picture of values from 0 to 1."""
        image, buffer = Image.fromarray((255 * picture).round().astype(np.uint8)), io.BytesIO()
        image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        image.save(buffer, "PNG")
        return self.setdefault(data_url(buffer.getvalue(), "png"), len(self))


def _described(episode: Episode, classes: Sequence[str], pictures: _Pictures) -> dict[str, Any]:
    contenders = episode.contenders
    return {
        "name": episode.name,
        "patient": episode.patient,
        "label": classes[episode.label],
        "correct": episode.correct,
        "stop": episode.stop,
        "size": episode.image.shape[1:],
        "picture": pictures.add(coloured(episode.image, *display_range(episode.image))),
        "contenders": [classes[label] for label in contenders],
        "steps": [
            {
                "action": step.action,
                "boxes": step.boxes,
                "pattern": None if step.pattern is None else pictures.add(step.pattern),
                "measured": [(caption, pictures.add(x)) for caption, x in step.measured],
                "answer": classes[episode.answers[at]],
                "confidence": round(float(episode.confidences[at]), 5),
                "beliefs": [round(x, 5) for x in episode.beliefs[at, contenders].tolist()],
            }
            for at, step in enumerate(episode.steps)
        ],
    }
