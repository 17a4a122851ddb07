"""Building a torchvision model or the user's own network, with its first weights."""

import sys
from contextlib import redirect_stdout
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from activeimg.agents.weights import load_tensors
from activeimg.errors import UserError
from activeimg.tasks.own_code import blaming, import_named
from activeimg.tasks.own_settings import ClassifierConfig

WRAPPER_KEYS = ("state_dict", "model_state_dict", "model")


def with_input_choices(settings: ClassifierConfig, field: tuple[int, int]) -> ClassifierConfig:
    """Fill in the size, the normalisation and the arguments that were left to us."""
    if settings.model is None:
        return settings
    choices: dict[str, Any] = {"size": field, "mean": (0.0,), "std": (1.0,)}
    is_named = settings.weights is not None and settings.weights_file is None
    if not settings.is_own:
        usual = _named_weights(settings.model, settings.weights if is_named else None).transforms()
        choices |= {"mean": tuple(usual.mean), "std": tuple(usual.std)}
        if is_named:
            choices["size"] = (usual.crop_size[0],) * 2
    chosen = {key: getattr(settings, key) or value for key, value in choices.items()}
    # What torchvision sets along with named weights must be set again without them.
    args: dict[str, Any] = {}
    if settings.model in ("googlenet", "inception_v3"):
        args = {"init_weights": False, "aux_logits": settings.model == "inception_v3"}
        args["transform_input"] = is_named
    elif settings.model.startswith("vit_") and not settings.is_own:
        args = {"image_size": chosen["size"][0]}
    return settings.model_copy(update={**chosen, "args": args | settings.args})


def new_network(settings: ClassifierConfig) -> nn.Module:
    """With any named weights, which torchvision downloads once. A file's are not loaded yet."""
    assert settings.model is not None
    problem = f"classifier.model '{settings.model}' could not be built"
    with blaming(problem, "Check classifier.args and classifier.weights."):
        if settings.is_own:
            network = import_named(settings.model)(**settings.args)
        else:
            from torchvision.models import get_model

            named = None if settings.weights_file else settings.weights
            with redirect_stdout(sys.stderr):  # torch announces a download on standard output
                network = get_model(settings.model, weights=named, **settings.args)
    if not isinstance(network, nn.Module):
        raise UserError(f"classifier.model must give an nn.Module, not {type(network).__name__}.")
    return network


def find_head(network: nn.Module, example: Tensor) -> tuple[str | None, int]:
    """The number of outputs for an input, after the name of the last layer if that gives them."""
    called: list[str] = []
    hooks = [
        layer.register_forward_hook(lambda *_, name=name: called.append(name))
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
    ]
    problem = f"classifier.model cannot read a batch of shape {tuple(example.shape)}"
    with blaming(problem, "Set classifier.size to the size that it takes."), torch.no_grad():
        outputs = network.eval()(example)
    for hook in hooks:
        hook.remove()
    if (
        not isinstance(outputs, Tensor)
        or outputs.shape[:1] != example.shape[:1]
        or outputs.ndim > 2
    ):
        found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else type(outputs)
        raise UserError(f"classifier.model must return (batch, classes) logits, not {found}.")
    count = outputs[0].numel()
    is_head = called and len(network.get_parameter(f"{called[-1]}.weight")) == count
    return called[-1] if is_head else None, count


def replace_head(network: nn.Module, name: str, outputs: int) -> None:
    """By an untrained layer of the same kind."""
    old, new = network.get_submodule(name), nn.Module()
    if isinstance(old, nn.Conv2d):
        shape: Any = old.kernel_size, old.stride, old.padding
        new = nn.Conv2d(old.in_channels, outputs, *shape)
    elif isinstance(old, nn.Linear):
        new = nn.Linear(old.in_features, outputs)
    network.set_submodule(name, new)


def load_file(network: nn.Module, file: Path, head: str | None) -> bool:
    """Load a state dict, but for a head of another size. Returns whether the head was loaded."""
    own = network.state_dict()
    stored = _without_prefix(_read_tensors(file), own)
    fitting = {name: stored[name] for name in own if name in stored}
    fitting = {name: x for name, x in fitting.items() if x.shape == own[name].shape}
    lacking = [x for x in own if x not in fitting and not x.endswith("num_batches_tracked")]
    unused = [x for x in stored if x not in own and not x.startswith(("aux", "AuxLogits"))]
    wrong = [x for x in lacking if x.rpartition(".")[0] != head or x not in stored] + unused
    if wrong:
        raise UserError(
            f"classifier.weights does not fit classifier.model: {file.name} differs in "
            f"{len(wrong)} tensors, such as {wrong[0]}. Check the model and classifier.args."
        )
    load_tensors(network, own | fitting)
    return not lacking


def _named_weights(model: str, name: str | None) -> Any:
    """torchvision's description of them. Nothing is downloaded."""
    from torchvision import models

    if model not in (known := models.list_models(models)):
        close = ", ".join(get_close_matches(model, known) or ["resnet18"])
        raise UserError(
            f"classifier.model is '{model}', which is not a torchvision classifier. Use a name "
            f"such as {close}, or FILE.py:NAME."
        )
    offered = models.get_model_weights(model).__members__
    if (name or "DEFAULT") not in offered:
        raise UserError(
            f"classifier.weights is '{name}'. For {model}, use {', '.join(offered)}, or a .pt or "
            ".safetensors file."
        )
    return offered[name or "DEFAULT"]


def _read_tensors(file: Path) -> dict[str, Tensor]:
    if not file.is_file():
        raise UserError(f"classifier.weights is {file}, which is not a file. Correct the path.")
    problem = UserError(
        f"{file} is not a state dict of plain tensors, and nothing else is read, as it could run "
        "code. Save it with torch.save(model.state_dict(), FILE)."
    )
    try:
        if file.suffix.lower() == ".safetensors":
            stored: Any = safetensors.torch.load(file.read_bytes())
        else:
            stored = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # an unpickler fails in many ways
        raise problem from error
    if isinstance(stored, dict):
        stored = next((stored[x] for x in WRAPPER_KEYS if isinstance(stored.get(x), dict)), stored)
    if not isinstance(stored, dict) or not all(isinstance(x, Tensor) for x in stored.values()):
        raise problem
    return stored


def _without_prefix(stored: dict[str, Tensor], own: dict[str, Tensor]) -> dict[str, Tensor]:
    """Undo a wrapper's naming, such as DataParallel's `module.`."""
    first = next(iter(own), "")
    prefixes = (name.removesuffix(first) for name in stored if f".{name}".endswith(f".{first}"))
    prefix = min(prefixes, key=len, default="")
    return {name.removeprefix(prefix): x for name, x in stored.items() if name.startswith(prefix)}
