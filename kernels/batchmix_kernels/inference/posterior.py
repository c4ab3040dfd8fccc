"""The probability that a value comes from the high component, and where that passes one half."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ..compiler.jit import BytesOut, Floats, FloatsOut, Ids, Matrix, MatrixOut, helper, kernel
from ..compiler.memory import aligned_empty, at, prefetch
from ..model.mixture import ISOLATED, MIXTURE, Mixture, swapped

LOW, HIGH, UNLABELLED = 0, 1, 255
_THRESHOLD, _ORIGIN, _SCALE, _SQUARE, _LINEAR, _CONSTANT, _TURN, _SIGN, _RULE = range(9)
_JUST_OVER_HALF = float(np.nextafter(0.5, 1))
_PREFETCH_ROWS = 16


@helper
def _log_odds(m: Mixture) -> tuple[float, float, float, float, float]:
    """The log-odds of the wider component, as a quadratic in y = (x - origin) / scale.

    y counts the narrower component's standard deviations from its mean, towards the other.
    Returns the origin, the scale and the three coefficients.
    """
    direction = 1.0 if m.std1 <= m.std2 else -1.0
    m = m if m.std1 <= m.std2 else swapped(m)
    ratio, distance = m.std1 / m.std2, abs(m.mean2 - m.mean1) / m.std2
    constant = math.log(m.weight2 * ratio / m.weight1) - 0.5 * distance * distance
    return m.mean1, direction * m.std1, 0.5 * (1 - ratio) * (1 + ratio), ratio * distance, constant


@helper
def threshold(m: Mixture) -> float:
    """Component 1 is the low one. NaN if the probability never rises through one half."""
    origin, scale, square, linear, constant = _log_odds(m)
    return origin - scale * 2 * constant / (
        linear + math.sqrt(linear * linear - 4 * square * constant)
    )


@helper
def best_cut(m: Mixture) -> float:
    """The threshold or, if the probability never passes one half near them, the means' midpoint."""
    cut = threshold(m) if m.std1 > 0 and m.std2 > 0 else np.nan
    reach = ISOLATED * max(m.std1, m.std2)
    return cut if m.mean1 - reach < cut < m.mean2 + reach else 0.5 * m.mean1 + 0.5 * m.mean2


@helper
def threshold_beside_point_mass(m: Mixture, gap: float) -> float:
    """Halfway, or two stds from the rest if that is nearer the value; but past half the gap."""
    distance, spread = m.mean2 - m.mean1, max(m.std1, m.std2)
    reach = min(0.5 * distance, distance - 2 * spread)
    if spread > 0 and not reach > 0.5 * gap:  # The gap is NaN when the value lies inside the rest.
        reach = 0.5 * gap
    return m.mean1 + reach if m.std1 == 0 else m.mean2 - reach


def labelling_rules(mixtures: Matrix, thresholds: Floats, on_fit_scale: Floats) -> Matrix:
    """One cache line for each row of (G, 6) mixtures, from which `label` works."""
    rules = aligned_empty(len(thresholds) * _RULE).reshape(-1, _RULE)
    _make_rules(mixtures, thresholds, on_fit_scale, rules)
    return rules


def labelled_by(
    label_rows: Callable[..., None], rules: Matrix, ids: Ids, values: Floats, on_fit_scale: Floats
) -> tuple[Floats, BytesOut]:
    """Each row's probability and label. An id of -1 means that the row has no rule."""
    probabilities, labels = np.empty(len(ids)), np.empty(len(ids), np.uint8)
    label_rows(rules, ids, values, on_fit_scale, probabilities, labels)
    return probabilities, labels


@kernel
def _make_rules(
    mixtures: Matrix, thresholds: Floats, on_fit_scale: Floats, rules: MatrixOut
) -> None:
    for group in range(len(rules)):
        p, rule = at(mixtures, MIXTURE * group), at(rules, _RULE * group)
        origin, scale, square, linear, _ = _log_odds(Mixture(p[0], p[1], p[2], p[3], p[4], p[5]))
        rule[_THRESHOLD], rule[_ORIGIN], rule[_SCALE] = thresholds[group], origin, 1 / scale
        rule[_SQUARE], rule[_LINEAR] = square, linear
        rule[_TURN] = max(-0.5 * linear / square, -1e150) if linear > 0 else 0.0
        # The odds are even at the threshold, also where that lies in a valley or was edited.
        y = min(max((on_fit_scale[group] - origin) / scale, rule[_TURN]), 1e150)
        rule[_CONSTANT] = -(square * y + linear) * y
        rule[_SIGN] = np.sign(scale)  # 0 for a single value.


@kernel
def _label(
    rules: Matrix,
    ids: Ids,
    values: Floats,
    on_fit_scale: Floats,
    probabilities: FloatsOut,
    labels: BytesOut,
) -> None:
    for row in range(len(ids)):
        prefetch(rules, _RULE * ids[min(row + _PREFETCH_ROWS, len(ids) - 1)])
        rule = at(rules, _RULE * ids[row])
        if ids[row] < 0 or math.isnan(rule[_THRESHOLD]) or not abs(values[row]) < np.inf:
            probabilities[row], labels[row] = 0.0, UNLABELLED
            continue
        is_high = values[row] > rule[_THRESHOLD]
        labels[row], probabilities[row] = is_high, is_high
        if rule[_SIGN] != 0:
            x = -np.inf if math.isnan(on_fit_scale[row]) else on_fit_scale[row]
            y = min(max((x - rule[_ORIGIN]) * rule[_SCALE], rule[_TURN]), 1e150)
            log_odds = rule[_SIGN] * ((rule[_SQUARE] * y + rule[_LINEAR]) * y + rule[_CONSTANT])
            p = 1 / (1 + math.exp(-log_odds))
            # Rounding must not make the two columns disagree.
            probabilities[row] = min(max(p, _JUST_OVER_HALF * is_high), 0.5 + 0.5 * is_high)


label = functools.partial(labelled_by, _label)
