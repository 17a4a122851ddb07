"""A run's settings without what may name a patient."""

from pathlib import PurePath
from typing import Any

from activeimg.runs.config import Config
from activeimg.runs.resolve import PATH_KEYS
from activeimg.tasks.own_settings import NAMING_FILES

PRIVATE_KEYS = (*PATH_KEYS, "data.group_pattern", "by_policy")


def shareable_settings(config: Config) -> dict[str, Any]:
    """Valid settings with no path to data. A user's code and weights keep only their file names."""
    settings = config.model_dump(mode="json")
    for *sections, key in (dotted.split(".") for dotted in PRIVATE_KEYS):
        section = settings
        for name in sections:
            section = section[name]
        del section[key]
    for name, keys in NAMING_FILES.items():
        named = {key: settings[name][key] for key in keys}
        settings[name] |= {key: PurePath(file).name for key, file in named.items() if file}
    return settings
