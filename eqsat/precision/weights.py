"""Rounding weights to whole numbers so that their errors cancel, and so that no CPU saturates."""

from collections.abc import Callable
from functools import partial

import numpy as np

from eqsat.precision.forms.recipes import UNSIGNED, Code

MOST_PAIR = 128
"""Without VNNI, the products of two neighbouring channels are added in 16 bits. They fit if their
weights sum to no more."""
BLOCK = 32


def finest_scales(weights: np.ndarray, code: Code, is_depthwise: bool) -> np.ndarray:
    """For each column, of weights by tap, input channel and output channel."""
    peaks = np.abs(weights).max((0, 1))
    if code.dtype != UNSIGNED or is_depthwise:
        return peaks / 126
    if weights.shape[1] % 2:
        return peaks / (MOST_PAIR // 2)
    pairs = np.abs(weights[:, ::2] + weights[:, 1::2]).max((0, 1))
    return np.maximum(peaks, pairs) / (MOST_PAIR - 2)


def by_taps(weights: np.ndarray) -> np.ndarray:
    """Neighbouring pixels are alike, so the errors of a filter's taps should sum to nothing."""
    whole = np.rint(weights)
    if len(weights) == 1:
        return whole
    lost = weights - whole
    wanted = np.rint(lost.sum(0))
    ranks = np.argsort(np.argsort(-lost * np.sign(wanted), 0), 0)
    return whole + np.sign(wanted) * (ranks < np.abs(wanted))


def by_inputs(rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For one tap: each channel makes up for the earlier ones, as far as their inputs go together.

    That is the method of GPTQ (Frantar et al., 2022). The fewer the rows, the less they count.
    """
    rows, depth = rows - rows.mean(0), rows.shape[1]
    moments = (rows.T @ rows).astype(float)
    moments += np.eye(depth) * (moments.trace() / depth or 1) * (0.01 + 0.1 * depth / len(rows))
    upper = np.linalg.cholesky(moments[::-1, ::-1])[::-1, ::-1]
    return partial(_in_turn, np.ascontiguousarray((upper / upper.diagonal()).T, np.float32))


def _in_turn(shares: np.ndarray, taps: np.ndarray) -> np.ndarray:
    [weights] = taps
    whole, lost = np.empty_like(weights, order="C"), np.empty_like(weights, order="C")
    for start in range(0, len(weights), BLOCK):
        block = slice(start, start + BLOCK)
        wanted = weights[block] + shares[block, :start] @ lost[:start]
        for at, own in enumerate(wanted, start):
            own = np.rint(own + np.einsum("i,io->o", shares[at, start:at], lost[start:at]))
            paired = whole[at - 1] if at % 2 else 0
            if max(np.abs(own).max(), np.abs(own + paired).max()) > 127:
                own = own.clip(-127, 127).clip(-MOST_PAIR - paired, MOST_PAIR - paired)
            whole[at], lost[at] = own, weights[at] - own
    return whole[None]
