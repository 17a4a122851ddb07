"""Fitting the calibration of an agent's confidences."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from activeimg.agents.confidence import Calibration
from activeimg.evaluation.outcomes import Outcomes

# Standard deviations of normal priors. They keep a small or faultless split from giving certainty.
LOG_SCALE_SPREAD = 0.5
SHIFT_SPREAD = 2.0


def fit_calibration(outcomes: Outcomes, labels: np.ndarray) -> Calibration:
    """A temperature and a shift for each class at each step, from full, uncalibrated episodes."""
    tiny = np.finfo(np.float32).smallest_subnormal
    logits = np.log(outcomes.probabilities.clip(min=tiny), dtype=float)
    rows = np.array([_fit_step(step, labels) for step in logits.swapaxes(0, 1)[::-1]])
    return Calibration(np.exp(rows[:, 0]).tolist(), rows[:, 1:].tolist())


def _fit_step(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The likeliest log scale, then the shifts, for (N, classes) logits."""
    truth = labels[:, None] == np.arange(logits.shape[1])
    precisions = np.array([LOG_SCALE_SPREAD] + [SHIFT_SPREAD] * logits.shape[1]) ** -2

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = logits * np.exp(values[0])
        beliefs = log_softmax(scaled + values[1:], axis=1)
        errors = np.exp(beliefs) - truth
        loss = precisions @ values**2 / 2 - beliefs[truth].sum()
        return loss, precisions * values + np.append((errors * scaled).sum(), errors.sum(0))

    bounds = [(-6, 6)] + [(None, None)] * logits.shape[1]
    start = np.zeros(len(precisions))
    return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
