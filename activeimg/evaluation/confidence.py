"""Fitting the calibration of an agent's confidences."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from activeimg.agents.confidence import Calibration
from activeimg.evaluation.outcomes import Outcomes

# Standard deviations of normal priors. They keep a small or faultless split from giving certainty,
# and from overruling the network's answers.
LOG_SCALE_SPREAD = 0.5
SHIFT_SPREAD = 0.7


def fit_calibration(
    outcomes: Outcomes, labels: np.ndarray, counts: np.ndarray | None = None, balance: bool = True
) -> Calibration:
    """A temperature and a shift for each class at each step, from full, uncalibrated episodes.

    Args:
        counts: (classes,), the data's class mix, where it is known better than from `labels`.
        balance: Weigh rare classes as training does.
    """
    seen = np.bincount(labels, minlength=outcomes.probabilities.shape[2])
    counts = (seen if counts is None else counts).clip(min=1)
    weights = np.rint(counts.max() / counts) if balance else np.ones(len(counts))
    shares = (counts / seen.clip(min=1))[labels]
    shares /= shares.mean()
    tiny = np.finfo(np.float32).smallest_subnormal
    logits = np.log(outcomes.probabilities.clip(min=tiny), dtype=float).swapaxes(0, 1)[::-1]
    rows = np.array([_fit_step(x, labels, shares, -np.log(weights)) for x in logits])
    return Calibration(np.exp(rows[:, 0]).tolist(), rows[:, 1:].tolist(), weights.tolist())


def _fit_step(
    logits: np.ndarray, labels: np.ndarray, shares: np.ndarray, expected_shifts: np.ndarray
) -> np.ndarray:
    """The likeliest log scale, then the shifts, for (N, classes) logits that count (N,) shares."""
    truth = labels[:, None] == np.arange(logits.shape[1])
    precisions = np.array([LOG_SCALE_SPREAD] + [SHIFT_SPREAD] * logits.shape[1]) ** -2
    start = np.append(0, expected_shifts)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = logits * np.exp(values[0])
        beliefs = log_softmax(scaled + values[1:], axis=1)
        errors, moved = shares[:, None] * (np.exp(beliefs) - truth), values - start
        loss = precisions @ moved**2 / 2 - shares @ beliefs[truth]
        return loss, precisions * moved + np.append((errors * scaled).sum(), errors.sum(0))

    bounds = [(-6, 6)] + [(None, None)] * logits.shape[1]
    return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
