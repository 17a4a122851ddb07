"""Recognise frames that were taken with no LED lit. Stacks are (frames, colours, H, W)."""

import math

import numpy as np

DUKE_SHAPE = (28, 28, 96)
DUKE_BLANK_FRAMES = tuple(block + frame for block in (0, 32, 64) for frame in (0, 10, 19))
MAX_BLANK_SHARE = 0.5  # of the brightest frame's level
# Neighbouring pixels correlate by about 0 in measured blank frames, and 0.4 or more in dark field.
MAX_NOISE_CORRELATION = 0.2
DRIFT_SHARE = 0.01  # of the stack's range of levels: how far the dark level may wander


def has_duke_blanks(stack: np.ndarray) -> bool:
    """Whether the nine frames that are blank in the Duke layout are this stack's dimmest."""
    if len(stack) != DUKE_SHAPE[2]:
        return False
    levels = stack.mean(axis=(1, 2, 3))
    brightest_blank = levels[list(DUKE_BLANK_FRAMES)].max()
    noise = stack[levels.argmin()].std()
    is_dimmest = brightest_blank <= np.delete(levels, DUKE_BLANK_FRAMES).min() + noise
    return bool(is_dimmest and brightest_blank < MAX_BLANK_SHARE * levels.max())


def clearly_lit(stack: np.ndarray) -> np.ndarray:
    """(frames,) bool: brighter than the dimmest frame by more than noise and drift explain."""
    levels = stack.mean(axis=(1, 2, 3))
    margin = 3 * stack[levels.argmin()].std() + DRIFT_SHARE * np.ptp(levels)
    return levels > levels.min() + margin


def looks_blank(stack: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """(frames,) bool: the suspects that are as dim as any frame, and show nothing but noise."""
    levels = stack.mean(axis=(1, 2, 3))
    blank = suspects & (levels < MAX_BLANK_SHARE * levels.max())
    frames = stack[blank].astype(np.float64)
    frames -= frames.mean(axis=(2, 3), keepdims=True)
    across = (frames[..., 1:] * frames[..., :-1]).sum(axis=(1, 2, 3))
    down = (frames[..., 1:, :] * frames[..., :-1, :]).sum(axis=(1, 2, 3))
    limit = max(MAX_NOISE_CORRELATION, 4 / math.sqrt(2 * stack[0].size))  # chance, in tiny frames
    energy = (frames**2).sum(axis=(1, 2, 3))
    is_dimmest = levels[blank] <= levels.min() + np.sqrt(energy / stack[0].size)
    blank[blank] = is_dimmest & ((across + down) / 2 <= limit * energy)
    return blank
