"""Where the presets are."""

from pathlib import Path

PRESET_FOLDER = Path(__file__).parent / "presets"


def preset_names() -> list[str]:
    return sorted(file.stem for file in PRESET_FOLDER.glob("*.yaml"))
