"""Which component a value belongs to, by the cuts; and how probable that is."""

import functools
import math

import numpy as np

from ..compiler.jit import BytesOut, Floats, FloatsOut, Ids, Matrix, MatrixOut, helper, kernel
from ..compiler.memory import at
from ..compiler.simd import Pointer
from ..model.method import MAX_COMPONENTS
from .posterior import UNLABELLED, labelled_by

# For each component in turn. Once prepared, the first is its log-density at its peak.
_WEIGHT, _MEAN, _STD, _UPPER, _EACH = range(5)
_PEAK = _WEIGHT


def labelling_rules(parameters: Matrix) -> MatrixOut:
    """From each fit's weight, mean, std and upper cut, for each of eight components or NaN."""
    rules = parameters.copy()
    with np.errstate(all="ignore"):
        rules[:, _PEAK::_EACH] = np.log(rules[:, _WEIGHT::_EACH] / rules[:, _STD::_EACH])
    return rules


@helper
def _posterior(rule: Pointer, own: Pointer, x: float) -> float:
    z, odds = (x - own[_MEAN]) / own[_STD], 0.0
    for k in range(MAX_COMPONENTS):
        other = at(rule, k * _EACH)
        if math.isnan(other[_MEAN]):
            break
        y = (x - other[_MEAN]) / other[_STD]
        lead = other[_PEAK] - own[_PEAK] - 0.5 * (y - z) * (y + z)
        odds += math.exp(lead) if other[_STD] > 0 and lead > -40 else 0.0
    return 1 / odds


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
        rule, x = at(rules, MAX_COMPONENTS * _EACH * ids[row]), on_fit_scale[row]
        if ids[row] < 0 or math.isnan(rule[_MEAN]) or not abs(values[row]) < np.inf:
            probabilities[row], labels[row] = 0.0, UNLABELLED
            continue
        k = 0
        while k < MAX_COMPONENTS - 1 and values[row] > rule[k * _EACH + _UPPER]:
            k += 1
        own, p = at(rule, k * _EACH), 1.0
        if own[_STD] > 0:
            p = _posterior(rule, own, x) if abs(x - own[_MEAN]) < 1e100 * own[_STD] else 0.0
            # Past the outermost means, a wider component's tail does not make the label less sure.
            if (k == 0 and not x > own[_MEAN]) or (math.isnan(own[_UPPER]) and x > own[_MEAN]):
                p = max(p, _posterior(rule, own, own[_MEAN]))
        probabilities[row], labels[row] = p, k


label = functools.partial(labelled_by, _label)
