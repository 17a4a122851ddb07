"""The agent: it sees only its own actions and their measurements."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch
from torch import Tensor, nn

from activeimg.agents.confidence import Belief, Calibration
from activeimg.agents.distributions import ActionDistribution
from activeimg.agents.state import State
from activeimg.agents.stopping import ExitPolicy


class Memory(Protocol):
    """Folds codes into a running memory. Both methods return it and its features."""

    def start(self, remaining: Tensor) -> tuple[Tensor, Tensor]: ...

    def __call__(
        self, memory: Tensor, code: Tensor, remaining: Tensor
    ) -> tuple[Tensor, Tensor]: ...


class Agent(nn.Module):
    """Replaceable parts joined around an explicit `State`.

    Args:
        encoder: (choice, measurement) → code. None for an agent that takes no looks.
        memory: Combines the codes.
        policy: (state, mask) → a distribution over choices. None if it takes no looks.
        classifier: state → class logits. None for a task without classes.
        preview_encoder: preview → (code, scene). None for a sensor without a preview.
        exit_policy: The stay-or-exit action. None where a threshold on confidence stops.

    Attributes:
        calibration: Set once training is over. It changes no action and no learned exit.
    """

    def __init__(
        self,
        encoder: nn.Module | None,
        memory: Memory,
        policy: nn.Module | None,
        classifier: nn.Module | None = None,
        preview_encoder: nn.Module | None = None,
        exit_policy: ExitPolicy | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.memory = memory
        self.policy = policy
        self.classifier = classifier
        self.preview_encoder = preview_encoder
        self.exit_policy = exit_policy
        self.calibration: Calibration | None = None

    def start(self, remaining: Tensor, preview: Tensor | None = None) -> State:
        """The state before the first look, given the looks allowed (B,) and any preview."""
        memory, features = self.memory.start(remaining)
        scene = None
        if preview is not None:
            code, scene = self._part("preview_encoder")(preview)
            memory, features = self.memory(memory, code, remaining)
        return State(memory, features, remaining, scene, history=())

    def observe(self, state: State, action: Tensor, measurement: Tensor) -> State:
        """The state after one more look."""
        remaining = state.remaining - 1
        code = self._part("encoder")(action, measurement)
        memory, features = self.memory(state.memory, code, remaining)
        history = (*state.history, (action, measurement))
        return State(memory, features, remaining, state.scene, history)

    def act(self, state: State, mask: Tensor | None = None) -> ActionDistribution:
        """The distribution of the next choice. `mask` (B, A) is true where one is allowed."""
        return self._part("policy")(state, mask)

    def classify(self, state: State) -> Tensor:
        """Class logits, (B, classes), before calibration."""
        return self._part("classifier")(state).float()

    def believe(self, logits: Tensor, remaining: Tensor) -> Belief:
        """The probabilities and the answer, from the result of `classify`."""
        if self.calibration is not None:
            return self.calibration(logits, remaining)
        probabilities = logits.softmax(-1)
        return Belief(probabilities, probabilities)

    def exit_logits(self, features: Tensor, logits: Tensor, remaining: Tensor) -> Tensor | None:
        """(..., costs), above zero where answering beats acquiring again at that cost."""
        return None if self.exit_policy is None else self.exit_policy(features, logits, remaining)

    def _part(self, name: str) -> nn.Module:
        part = getattr(self, name)
        if part is None:
            raise TypeError(f"This agent was built without a {name}.")
        return part


@contextmanager
def predicting(module: nn.Module) -> Iterator[None]:
    """Switch off gradients, dropout and batch statistics, then restore each part's mode."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, training in modes.items():
            part.training = training
