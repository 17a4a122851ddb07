"""The settings of a user's own parts. Importing this module does not import torch."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, PositiveFloat, model_validator

from activeimg.data.config import Size
from activeimg.tasks.section import ONE_OR_MANY, Section

FILE_SUFFIXES = (".py", ".pt", ".pth", ".ckpt", ".bin", ".safetensors")
NAMING_FILES = {"classifier": ("model", "weights"), "custom": ("sensor", "reward")}
DOWNLOADING_ARGS = {"weights", "pretrained"}


def _placed(value: Any, folder: Path) -> Any:
    """With a file, or that of `file.py:Name`, starting from `folder`. Names stay as they are."""
    if not isinstance(value, str | Path):
        return value
    text = str(value)
    names_a_file = text.lower().endswith(FILE_SUFFIXES) or text.rpartition(":")[0].endswith(".py")
    return str(folder / Path(text).expanduser()) if names_a_file else text


def place_own_files(settings: dict[str, Any], folder: Path) -> None:
    """Make the files that these sections name start from `folder`."""
    for name, keys in NAMING_FILES.items():
        if isinstance(section := settings.get(name), dict):
            section |= {key: _placed(section[key], folder) for key in keys if key in section}


NameOrFile = Annotated[str, BeforeValidator(lambda value: _placed(value, Path.cwd()))]
ClassName = Annotated[str, Field(coerce_numbers_to_str=True)]


class ClassifierConfig(Section):
    """A network of the user's choice, in place of the built-in classifier."""

    model: NameOrFile | None = None
    """A torchvision model's name, or `module:Name` or `file.py:Name`."""
    args: dict[str, JsonValue] = Field(default_factory=dict)
    """The arguments that build it."""
    weights: NameOrFile | None = None
    """A state dict in a .pt or .safetensors file, or torchvision's name, such as `DEFAULT`."""
    frozen: bool = False
    """Train none of it, except for a head that had to be replaced."""
    learning_rate: PositiveFloat = 3e-4
    """The peak rate at which it is fine-tuned."""
    size: Size | None = None
    """Its input's height and width. None is that of named weights, or else of the images."""
    mean: Annotated[tuple[float, ...], ONE_OR_MANY] | None = None
    """Of values from 0 to 1. None is torchvision's for its models, and 0 for others."""
    std: Annotated[tuple[PositiveFloat, ...], ONE_OR_MANY] | None = None
    classes: Annotated[tuple[ClassName, ...], ONE_OR_MANY] | None = None
    """The class of each of its outputs. None is the data's classes, in their order."""

    @property
    def is_own(self) -> bool:
        """Whether the model has to be imported from the user's code."""
        return self.model is not None and ":" in self.model

    @property
    def weights_file(self) -> Path | None:
        is_file = self.weights is not None and self.weights.lower().endswith(FILE_SUFFIXES)
        return Path(str(self.weights)) if is_file else None

    @model_validator(mode="after")
    def _describe_one_network(self) -> Self:
        if self.model is None:
            for key in self.model_dump(exclude_defaults=True):
                raise ValueError(f"classifier.{key} needs classifier.model")
        elif self.is_own:
            if self.weights is not None and self.weights_file is None:
                raise ValueError("your own model's weights must be a .pt or .safetensors file")
        elif DOWNLOADING_ARGS & self.args.keys():
            raise ValueError("give the weights as classifier.weights, not in classifier.args")
        elif self.frozen and self.weights is None:
            raise ValueError("a frozen model needs classifier.weights, or it stays random")
        return self


class CustomConfig(Section):
    """A sensor or a reward from the user's own module."""

    sensor: NameOrFile | None = None
    """`module:Name` or `file.py:Name`. It is given the images' shape, then `sensor_args`."""
    sensor_args: dict[str, JsonValue] = Field(default_factory=dict)
    reward: NameOrFile | None = None
    """Likewise, given `reward_args`."""
    reward_args: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _give_arguments_to_something(self) -> Self:
        for part in ("sensor", "reward"):
            if getattr(self, f"{part}_args") and getattr(self, part) is None:
                raise ValueError(f"custom.{part}_args needs custom.{part}")
        return self
