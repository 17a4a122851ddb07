"""Where the presets are."""

from pathlib import Path

from activeimg.errors import UserError, suggestion

PRESET_FOLDER = Path(__file__).parent / "presets"


def preset_names() -> list[str]:
    return sorted(file.stem for file in PRESET_FOLDER.glob("*.yaml"))


def check_preset_or_file(config: str | Path) -> None:
    presets = preset_names()
    if config not in presets and not Path(config).is_file():
        raise UserError(
            f"'{config}' is neither a preset nor a file.{suggestion(str(config), presets)} "
            f"The presets are {', '.join(presets)}."
        )
