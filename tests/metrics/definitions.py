"""The metrics as their definitions state them, sharing no code with the library."""

from fractions import Fraction

import numpy as np


def exact_auc(labels, scores):
    """The fraction of pairs won, from a count of the non-clicks below each click."""
    labels, scores = np.asarray(labels) > 0, np.asarray(scores)
    if scores.dtype == np.float16:  # widening is exact, and numpy sorts the wider type faster
        scores = scores.astype(np.float32)
    clicks, others = np.sort(scores[labels]), np.sort(scores[~labels])
    twice_won = sum(int(np.searchsorted(others, clicks, side).sum()) for side in ("left", "right"))
    return Fraction(twice_won, 2 * len(clicks) * len(others))


def pair_by_pair_auc(labels, scores, weights):
    """The weighted AUC in exact arithmetic, visiting every pair."""
    rows = list(zip(labels, scores, map(Fraction, weights), strict=True))
    pairs = [
        (click_weight * other_weight, Fraction((click > other) + (click >= other), 2))
        for clicked, click, click_weight in rows
        for also_clicked, other, other_weight in rows
        if clicked and not also_clicked
    ]
    return sum(weight * won for weight, won in pairs) / sum(weight for weight, _ in pairs)


def sorted_walk_auc(labels, scores):
    """The recipe often printed for CTR work: walk down the sorted rows, one at a time."""
    clicks_so_far = area = 0
    for row in sorted(range(len(scores)), key=lambda row: -scores[row]):
        if labels[row]:
            clicks_so_far += 1
        else:
            area += clicks_so_far
    return area / (clicks_so_far * (len(labels) - clicks_so_far))
