"""`dqn` on the endoscope."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from activeimg.evaluation.navigation import follow_agent
from activeimg.learners.control_q import ControlQ
from activeimg.tasks.endoscope import EndoscopeTask


class EndoscopeQ(ControlQ):
    headline = "success_rate"

    def score(self, batch: Sequence[Tensor], batch_idx: int) -> dict[str, Tensor]:
        generator = torch.Generator(self.device).manual_seed(batch_idx)
        environment = cast(EndoscopeTask, self.task).environment(*self.unpack(batch), generator)
        reached, moves = follow_agent(self.agent, environment)
        ratio = moves.sum() / environment.shortest.sum()
        return {"success_rate": reached.float().mean(), "path_ratio": ratio}
