"""From a preset or a YAML file, and overrides, to a checked configuration."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from activeimg.data import Data, data_path
from activeimg.errors import UserError
from activeimg.runs.config import Config
from activeimg.runs.learner_settings import LEARNERS
from activeimg.runs.mistakes import explain
from activeimg.tasks.own_settings import place_own_files
from activeimg.tasks.preset_files import PRESET_FOLDER, check_preset_or_file, preset_names
from activeimg.tasks.settings import POLICIES

Settings = dict[str, Any]
Checked = TypeVar("Checked", bound=BaseModel)

PATH_KEYS = (
    "data.path",
    "data.table",
    "data.stacks.dark_frame",
    "leds.table",
    "offline.records",
    "offline.logged_by",
    "offline.labels",
)


def load_config(
    config: str | Path | Config,
    *,
    data: Data | None = None,
    overrides: Mapping[str, Any] | None = None,
    **top_level: Any,
) -> Config:
    """Resolve a preset's name or a YAML file.

    A file may name a `preset` to start from. Under `by_policy` and `by_learner`, it may hold
    settings that apply to one policy or one learner only.

    Args:
        data: A path, arrays or a Dataset.
        overrides: Values by dotted key, such as `{"training.episodes": 50_000}`.
        top_level: `seed`, `budget`, `policy`, `learner` or a whole section. None changes nothing.
    """
    layers = [config.model_dump()] if isinstance(config, Config) else _layers(config)
    changes = {**(overrides or {})}
    changes |= {key: value for key, value in top_level.items() if value is not None}
    if data is not None:
        changes["data.path"] = data_path(data)
    layers += [nest(key, value) for key, value in changes.items()]
    layers = [_without_empty_sections(layer) for layer in layers]

    policy = _last(layers, "policy", "adaptive")
    # A stored configuration names another policy's learner under by_policy.
    own = [
        x
        for layer in layers
        for x in (layer, _special(layer, "by_policy", POLICIES).get(str(policy), {}))
    ]
    learner = _last(own, "learner", "a2c")
    chosen = _resolve(layers, policy, learner)
    chosen_settings, by_policy = chosen.model_dump(mode="json"), {}
    # The learner was chosen for this policy. A baseline keeps the one that it was tuned for.
    baseline = [*layers, {"offline": {"records": [], "logged_by": None, "labels": None}}]
    for other in (name for name in chosen.policies if name != policy):
        settings = _resolve(baseline, other, "a2c").model_dump(mode="json")
        special = _changes(chosen_settings, settings)
        special.pop("policy")
        if special:
            by_policy[other] = special
    return chosen.model_copy(update={"by_policy": by_policy})


def _last(layers: list[Settings], key: str, default: str) -> Any:
    return next((layer[key] for layer in layers[::-1] if key in layer), default)


def _resolve(layers: list[Settings], policy: Any, learner: Any) -> Config:
    """Apply each layer, and then what it says of this learner and this policy, in turn."""
    settings: Settings = {}
    for layer in layers:
        settings = merge(settings, layer)
        settings = merge(settings, _special(layer, "by_learner", LEARNERS).get(str(learner), {}))
        settings = merge(settings, _special(layer, "by_policy", POLICIES).get(str(policy), {}))
    settings.pop("by_learner", None)
    place_paths(settings, Path.cwd(), PATH_KEYS)
    if isinstance(leds := settings.get("leds"), dict) and leds.get("table") is not None:
        from activeimg.tasks.led_layout import read_positions

        # The rows themselves are kept, so that a run folder needs no other file.
        leds |= {"layout": "table", "positions_mm": read_positions(leds["table"]), "table": None}
    return validate({**settings, "policy": policy, "learner": learner, "by_policy": {}})


def validate(settings: Settings) -> Config:
    return check_settings(Config, settings).with_tolerance()


def check_settings(kind: type[Checked], settings: Settings) -> Checked:
    """Check settings, and explain the first mistake."""
    try:
        return kind.model_validate(without_empty(kind, settings))
    except ValidationError as error:
        raise UserError(explain(error.errors(), dotted_keys(kind))) from None


def without_empty(kind: Any, value: Any) -> Any:
    """Leave out each section or list that holds nothing, as when its lines are commented out.

    YAML reads those as null. Where `kind` gives null a meaning of its own, it stays.
    """
    if not isinstance(value, dict):
        return value
    if section := _section(kind):
        kinds = {key: field.annotation for key, field in section.model_fields.items()}
    else:
        kinds = dict.fromkeys(value, get_args(kind)[1]) if get_origin(kind) is dict else {}

    def is_many(kind: Any) -> bool:
        return get_origin(kind) in (dict, tuple) or (kind is not None and _section(kind) is kind)

    return {
        key: without_empty(kinds.get(key), x)
        for key, x in value.items()
        if x is not None or not is_many(kinds.get(key))
    }


def _without_empty_sections(layer: Settings) -> Settings:
    """Before layers merge, so that an empty section keeps the values of the preset."""
    special: Settings = {
        key: without_empty(dict[str, Config], layer[key]) if layer[key] is not None else {}
        for key in ("by_policy", "by_learner")
        if key in layer
    }
    return without_empty(Config, layer | special)


def parse_yaml(text: str | bytes, origin: object) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise UserError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def _layers(config: str | Path) -> list[Settings]:
    """The settings of a preset or file, after those that it builds on."""
    check_preset_or_file(config)
    presets = preset_names()
    if config in presets:
        settings = yaml.safe_load((PRESET_FOLDER / f"{config}.yaml").read_bytes())
    else:
        settings = _read_file(Path(config))
    base = settings.pop("preset", None)
    if base is None:
        return [settings]
    if base not in presets:
        raise UserError(f"preset in {config} is '{base}'. Use one of {', '.join(presets)}.")
    return [*_layers(base), settings]


def _read_file(path: Path) -> Settings:
    settings = parse_yaml(path.read_bytes(), path)
    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold keys and values, such as 'budget: 4'.")
    place_paths(settings, path.parent, PATH_KEYS)
    place_own_files(settings, path.parent)
    return settings


def place_paths(settings: Settings, folder: Path, keys: Iterable[str]) -> None:
    """Make the settings that name files start from `folder`."""
    for *sections, key in (dotted.split(".") for dotted in keys):
        section: Any = settings
        for name in sections:
            section = section.get(name) if isinstance(section, dict) else None
        if isinstance(section, dict) and section.get(key) is not None:
            is_many = isinstance(section[key], list | tuple)
            given = section[key] if is_many else [section[key]]
            placed = [str(folder / Path(str(path)).expanduser()) for path in given]
            section[key] = placed if is_many else placed[0]


def _special(layer: Settings, key: str, names: Sequence[str]) -> dict[str, Settings]:
    """A layer's `by_policy` or `by_learner`."""
    special = layer.get(key, {})
    if not isinstance(special, dict) or not all(isinstance(x, dict) for x in special.values()):
        raise UserError(f"{key} must map each {key.removeprefix('by_')}'s name to its settings.")
    for name in special.keys() - set(names):
        raise UserError(f"{key} names '{name}'. Use one of {', '.join(names)}.")
    return special


def _changes(base: Settings, other: Settings) -> Settings:
    """What `merge` must add to `base` to give `other`."""
    return {
        key: _changes(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in other.items()
        if value != base.get(key)
    }


def nest(dotted_key: str, value: Any) -> Settings:
    key, _, rest = dotted_key.partition(".")
    return {key: nest(rest, value) if rest else value}


def merge(base: Settings, changes: Settings) -> Settings:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            value = merge(base[key] if isinstance(base.get(key), dict) else {}, value)
        merged[key] = value
    return merged


def dotted_keys(section: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        keys.append(prefix + name)
        if inner := _section(field.annotation):
            keys += dotted_keys(inner, f"{prefix}{name}.")
    return keys


def _section(kind: Any) -> type[BaseModel] | None:
    """The section that a type is, or may be."""
    kinds = () if get_origin(kind) is dict else (kind, *get_args(kind))
    return next((x for x in kinds if isinstance(x, type) and issubclass(x, BaseModel)), None)
