"""The verdict in plain numpy, in the order of `docs/method.md`. The kernels are tested against it.

A group is its sketch: values `x` in rising order, their rows `n`, and the standard deviation `sd`
within each, which is 0 for an exact value. Only the two-normal fit comes from batchmix.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

import batchmix as bm
from batchmix_kernels.grouping.ragged import NO_FLOATS, Ragged, empty_lists
from batchmix_kernels.summary.digest import cells_of_first, condense
from batchmix_kernels.verdict import constants as k

STEP, POINT_MASS, MIN_ROWS, MOST_CUTS, LEVEL = 2.5, 10.0, 5.0, 15, 0.01


class Sketch(NamedTuple):
    x: np.ndarray
    n: np.ndarray
    sd: np.ndarray

    def take(self, which):
        return Sketch(self.x[which], self.n[which], self.sd[which])

    def mirrored(self):
        return Sketch(-self.x[::-1], self.n[::-1], self.sd[::-1])

    def past(self, rows):
        """The index of the value that is reached after so many rows."""
        return min(np.searchsorted(np.cumsum(self.n), rows, "right"), len(self.n) - 1)

    def quantile(self, share):
        return self.x[self.past(share * self.n.sum())]


@dataclass
class Cut:
    place: float
    low: float
    high: float
    depth: float
    basis: str
    shows_on_own_axis: bool = True


class Verdict(NamedTuple):
    threshold: float
    cuts: list
    set_aside: float


def sketch(values, weights=NO_FLOATS):
    rows = Ragged(np.array([0, len(values)]), np.array(values, float))
    x, n, squares = cells_of_first(condense(rows, np.array(weights, float), empty_lists(1), 256))
    return Sketch(x, n, np.sqrt(squares / n))


# Ties


def without_noise(g):
    """Pool each run of values, with a tie in it, that is tiny beside its size and its gaps."""
    gaps, n, sd, i = np.r_[np.inf, np.diff(g.x), np.inf], g.n.copy(), g.sd.copy(), 0
    while i < len(n) - 1:
        last = np.searchsorted(g.x, g.x[i] + k.SAME_VALUE * abs(g.x[i]), "right") - 1
        run, around = slice(i, last + 1), min(gaps[i], gaps[last + 1])
        width = max(g.x[last] - g.x[i], g.sd[run].max())
        if last > i and n[run].max() > 1 and width < k.SAME_VALUE * around < np.inf:
            n[run], n[i + np.argmax(g.n[run])], sd[run] = 0, g.n[run].sum(), 0
        i = last + 1
    return Sketch(g.x, n, sd).take(n > 0)


def lies_apart(value, rest):
    """Whether a value below the rest is set apart from it."""
    steps = np.diff(rest.x[:5])
    return len(steps) == 0 or rest.x[0] - value > k.APART_STEPS * steps.mean()


def falls_away(value, population):
    """Whether a population above a value thins out towards it. One that is clipped does not."""
    quartile = population.quantile(0.25)
    return quartile - value > k.FALLS_AWAY * (population.quantile(0.5) - quartile)


def count_codes(g, widths, finest):
    """How many of the lowest values are ties that lie apart, and are no steps of the rounding."""
    found = 0
    for count in range(1, min(k.MOST_CODES, len(g.x) - 2) + 1):
        is_a_step = count > 1 and g.x[count - 1] - g.x[count - 2] <= STEP * finest
        if g.sd[count - 1] or widths[count - 1] or is_a_step:
            break
        if g.n[:count].sum() >= 2 * count and lies_apart(g.x[count - 1], g.take(np.s_[count:])):
            found = count
    return found


def heap_widths(g):
    """For each value that is a heap, the distance between the heaps."""
    x, n, widths = g.x, g.n, np.zeros(len(g.x))
    for i in range(1, len(x) - 1):
        if n[i] < (k.LEAST_POOLED_TIE if g.sd[i] else k.LEAST_SIDE):
            continue
        peers = np.flatnonzero(n >= k.HEAP_PEER * n[i])
        if not peers[0] < i < peers[-1]:
            continue
        a, b = peers[peers < i][-1], peers[peers > i][0]
        width, between = (x[b] - x[a]) / 2, np.r_[a + 1 : i, i + 1 : b]
        is_even = abs(x[b] - x[i] - (x[i] - x[a])) < k.HEAP_EVENNESS * width
        if not (len(between) and is_even and width > (1 + k.HEAP_EVENNESS) * widths[i]):
            continue
        heap, floor = n[[a, i, b]].mean(), max(n[between].mean(), 1)
        error = math.sqrt(heap / 3 + floor / len(between)) * (2 if g.sd[i] else 1)
        in_the_middle = n[between][abs(abs(x[between] - x[i]) / width - 0.5) < 0.26].sum()
        are_strays = n[between].sum() < k.HEAP_FLOOR * heap and not g.sd[i]
        has_floor = a + 1 < i < b - 1 and in_the_middle >= k.HEAP_FLOOR * n[between].sum()
        if (has_floor or are_strays) and heap >= floor + k.HEAP_ERRORS * error:
            widths[i] = width
            for side in (-1, 1):
                j = i
                while (j := next_heap(g, x[j] + side * width, width)) is not None:
                    widths[j] = max(widths[j], width)
    return widths


def next_heap(g, place, width):
    """The commonest value near a place, if it stands out from its stretch and its neighbours."""
    near = np.flatnonzero(abs(g.x - place) <= 1.5 * k.HEAP_EVENNESS * width)
    if not len(near):
        return None
    i = near[np.argmax(g.n[near])]
    beside = [j for j in (i - 1, i + 1) if 0 <= j < len(g.x) and abs(g.x[j] - g.x[i]) < 0.6 * width]
    stretch = g.n[(g.x > g.x[i] - width / 2) & (g.x <= g.x[i] + width / 2)].sum()
    return i if g.n[i] >= g.n[beside].max(initial=k.HEAP_FLOOR / 2 * stretch) else None


def usual_rows(g):
    """The rows that each value would have if it were like its neighbours; its own if no tie."""
    gaps = np.r_[np.inf, np.diff(g.x), np.inf]
    step, padded = np.minimum(gaps[:-1], gaps[1:]), np.r_[0, g.n, 0]
    usual = np.maximum(
        padded[:-2] * np.minimum(1, STEP * step / gaps[:-1]),
        padded[2:] * np.minimum(1, STEP * step / gaps[1:]),
    )
    return np.where(g.n * g.sd**2 < usual * step**2, usual, g.n)


def spikes(g, widths):
    """How many times its usual rows each spike has, or 0; and those usual rows."""
    usual = usual_rows(g)
    beside = usual.copy()
    for i in np.flatnonzero(widths):
        near = (abs(g.x - g.x[i]) < 1.5 * widths[i]) & (g.x != g.x[i])
        beside[i] = max(usual[i], g.n[near].max(initial=0))
    may_be_narrow = (g.sd > 0) & (g.n >= k.COMMON * g.n.sum())
    is_chance = g.n < np.where(g.sd > 0, k.LEAST_POOLED_TIE, k.LEAST_SIDE)
    ratios = np.where((g.n >= k.SPIKE * beside) & ~may_be_narrow & ~is_chance, g.n / beside, 0)
    others = np.where(ratios > 0, usual, g.n)
    others[[0, -1]] *= ratios[[0, -1]] == 0
    is_coarse = others.max() >= max(k.COARSE * others.sum(), k.LEAST_SIDE)
    return ratios * (not is_coarse), usual


def stretches(g):
    """Each value covers half the way to its neighbours, but does not reach across a gap."""
    gaps, half = np.diff(g.x), math.sqrt(3) * g.sd
    shift = np.clip((half[:-1] - half[1:]) / 2, -0.45 * gaps, 0.45 * gaps)
    before, after = np.r_[gaps[1], gaps[:-1]], np.r_[gaps[1:], gaps[-2]]
    up = np.minimum(gaps / 2 + shift, np.maximum(STEP * before / 2, 1.2 * half[:-1]))
    down = np.minimum(gaps / 2 - shift, np.maximum(STEP * after / 2, 1.2 * half[1:]))
    return g.x - np.r_[up[0], down], g.x + np.r_[up, down[-1]]


def rising(edges, below):
    keep = np.ones(len(edges), bool)
    last = 0
    for i in range(1, len(edges)):
        keep[i] = edges[i] > edges[last] and below[i] > below[last] + 1e-9
        last = i if keep[i] else last
    return edges[keep], below[keep]


def knots(g):
    """The cumulative count, with the rows of a tie evenly spaced over its stretch."""
    (low, high), through, is_tie = stretches(g), np.cumsum(g.n), g.n > 1
    half = np.minimum(0.5, g.n / 2)
    inset = (high - low) * half / g.n
    edges = np.c_[np.where(is_tie, low + inset, g.x), high - inset]
    below, used = np.c_[through - g.n + half, through - half], np.c_[g.n > 0, is_tie]
    return rising(edges[used], below[used])


def level_heaps(edges, below, places, widths):
    """Make the count linear across each heap's stretch, which takes in those of finer heaps."""
    kept, end = edges, -np.inf
    for place, width in zip(places, widths, strict=True):
        if place > end:
            low, end = place - width / 2, place + width / 2
            is_before = np.where(np.isin(kept, edges), kept < low, kept <= low + width / 10)
            kept = np.r_[kept[is_before], low, end, edges[edges >= end]]
    return rising(kept, np.interp(kept, edges, below))


def spread_piles(edges, below, piles):
    """A pile is the tail beyond a limit."""
    spread = edges.copy()
    for has_pile, end, inner in (piles[0], 0, 1), (piles[1], -1, -2):
        if has_pile:
            rest = abs(below[-1 - end] - below[inner])
            rows = min(abs(below[inner] - below[end]), 0.9 * rest) * (-1 if end else 1)
            inwards = np.interp(below[inner] + rows, below, edges) - edges[inner]
            spread[end] = edges[inner] - k.PILE_LENGTH * inwards
    return spread


# Valleys


def evidence(a, u, b, v):
    """That a rows in a width u are denser than b rows in v."""
    if not (a * v > b * u and min(b, u) > 0):
        return 0.0
    joint = (u + v) / (a + b)
    deviance = 2 * (a * math.log(a / u * joint) + b * math.log(b / v * joint))
    return deviance / (1 + 2 * k.RIPPLE**2 * a * b / (a + b))


class Valley(NamedTuple):
    score: float
    depth: float
    low: float  # The ends of its floor.
    high: float
    peaks: tuple  # Their places.


def coarse_knots(edges, below):
    """Bins with one row each, and the other rows shared out along a cubic from each end."""
    rows = below[-1] - below[0]
    count = min(int(rows + 1e-6), 32 if rows < k.MANY_ROWS else 64)
    steps = np.arange(count + 1)
    nearer = np.minimum(steps, count - steps)
    inwards = np.floor(nearer + (rows - count) * 4 * (nearer / count) ** 3 + 0.499)
    ranks = np.where(2 * steps <= count, below[0] + inwards, below[-1] - inwards)
    return np.interp(ranks, below, edges), ranks


def dips(edges, ranks):
    """For each bin that is sparser than two on each side: their middle knots, and the height.

    Densities get the benefit of some doubt. The deepest dip comes first.
    """
    least = (np.sqrt(ranks[2:] - ranks[:-2]) - k.DOUBT) ** 2 / (edges[2:] - edges[:-2])
    most, found = (np.sqrt(np.diff(ranks)) + k.DOUBT) ** 2 / np.diff(edges), {}
    for i in range(2, len(most) - 2):
        left, right = np.argmax(least[: i - 1]), len(least) - 1 - np.argmax(least[:i:-1])
        dip = left + 1, right + 1, min(least[left], least[right])
        found[dip] = max(found.get(dip, 0), dip[2] / most[i])
    return sorted((dip for dip in found if found[dip] > 1), key=lambda dip: -found[dip])


def valley_between(edges, below, coarse, ranks, left, right, height):
    """At each level of density, the runs that lie furthest above it, below it and above it."""
    first, last = (
        np.searchsorted(below, ranks[left], "right") - 1,
        np.searchsorted(below, ranks[right]),
    )
    e, r, trials = edges[first : last + 1], below[first : last + 1], []
    for level in height * np.array(k.LEVELS):
        surplus, outer = r - level * (e - e[0]), ranks - level * (coarse - e[0])
        j = np.argmax(np.maximum.accumulate(surplus) - surplus)
        i = np.argmax(surplus[: j + 1])
        a, d = np.argmin(outer[:left]), right + np.argmax(outer[right:])
        floor, sides = (r[j] - r[i], e[j] - e[i]), (r[i] - ranks[0], ranks[-1] - r[j])
        peaks = (r[i] - ranks[a], e[i] - coarse[a]), (ranks[d] - r[j], coarse[d] - e[j])
        is_valley = (
            floor[1] >= k.VALLEY_WIDTH * min(peaks[0][1], peaks[1][1])
            and min(sides) + 1 >= k.LEAST_SIDE
        )
        held = min(rows / max(side, 1e-9) for (rows, _), side in zip(peaks, sides, strict=True))
        shown = [
            evidence(*peak, *floor) * is_valley * min(held / k.PEAK_SHARE, 1) for peak in peaks
        ]
        trials.append((min(shown), shown[0] < shown[1], level, i, j, peaks, floor, sides))
    weaker, is_left, _, i, j, peaks, floor, sides = max(trials, key=lambda trial: trial[0])
    if weaker == 0:
        return None
    rows = min(k.STRONGER_ROWS * peaks[1 - is_left][0], sides[int(is_left)])
    near, far = (e[j], r[j] + rows) if is_left else (e[i], r[i] - rows)
    stronger = min(evidence(rows, abs(np.interp(far, below, edges) - near), *floor), k.STRONGER_CAP)
    bottom, top = floor[0] / floor[1], min(rows / width for rows, width in peaks)
    rim = bottom + k.FLOOR * (top - bottom)
    i, j = next((one for one in trials if one[2] >= rim and one[6][1] > 0), (0, 0, 0, i, j))[3:5]
    return Valley(
        weaker + k.STRONGER_WEIGHT * stronger, 1 - bottom / top, e[i], e[j], coarse[[left, right]]
    )


def first_valley(edges, below, needed):
    if len(edges) < 4 or below[-1] - below[0] < 5:
        return None
    coarse, ranks = coarse_knots(edges, below)
    for dip in dips(coarse, ranks):
        valley = valley_between(edges, below, coarse, ranks, *dip)
        if valley and valley.score >= needed:
            return valley
    return None


def valleys(g, edges, below, piles):
    if len(edges) < 4:
        return []
    needed = k.LEAST_SCORE + k.PER_LOG_PLACES * math.log(
        min(g.n.sum(), max(len(g.x), k.FEWEST_PLACES))
    )
    first = np.searchsorted(edges, 0, "right")
    has_logs = g.n[g.x < 0].sum() <= k.LOG_NEGATIVES * g.n.sum() and first < len(edges) - 3
    has_logs = has_logs and edges[-1] > k.LOG_SPAN * edges[first]
    logs = np.log(np.where(edges > 0, edges, 1))
    if has_logs:
        logs[first:] = spread_piles(logs[first:], below[first:], (piles[0] and not first, piles[1]))
    spread = spread_piles(edges, below, piles)

    def cut_between(low, high):
        """On the logs if its peaks lie a wide factor apart, or if only they show it."""
        start, stop = np.searchsorted(spread, [low, high], "right")
        own, logged = first_valley(spread[start:stop], below[start:stop], needed), None
        start = max(start, first)
        is_wide = has_logs and start < stop and logs[stop - 1] - logs[start] > np.log(k.LOG_SPAN)
        if is_wide and (not own or 0 < k.FAR_PEAKS * own.peaks[0] < own.peaks[1]):
            logged = first_valley(logs[start:stop], below[start:stop], needed)
        if not (valley := logged or own):
            return None
        back = np.exp if logged else np.asarray
        places = np.array([(valley.low + valley.high) / 2, valley.low, valley.high])
        return Cut(*back(places).clip(g.x[0], g.x[-1]), valley.depth, "valley", bool(own))

    def bounds():
        return [-np.inf, *(cut.place for cut in cuts), np.inf]

    cuts, side = [], 0
    while side <= len(cuts) < MOST_CUTS:  # Cut, and search each side again.
        if cut := cut_between(*bounds()[side : side + 2]):
            cuts.insert(side, cut)
        side += not cut
    place = 0
    while 1 < len(cuts) > place:  # Each is then found afresh between the populations next to it.
        cut = cut_between(bounds()[place], bounds()[place + 2])
        cuts[place : place + 1] = [cut] if cut else []
        place += bool(cut)
    return cuts


def population_of(x, cuts):
    return np.searchsorted([cut.place for cut in cuts], x)


def comb_grid(g, cuts, is_spiky):
    """If the peaks are the teeth of a comb, the group on a grid that is too coarse to show them."""
    if len(cuts) + 1 < k.COMB_TEETH:
        return None
    rows = np.bincount(own := population_of(g.x, cuts), g.n, len(cuts) + 1) + 1e-9
    centres = np.bincount(own, g.n * g.x, len(cuts) + 1) / rows
    distances, weights = np.diff(centres), np.minimum(rows[1:], rows[:-1])
    order = np.argsort(distances)
    usual = Sketch(distances[order], weights[order], None).quantile(0.5)
    teeth = 1 + np.sum((distances < STEP * usual) & (usual < STEP * distances))
    around = np.minimum(np.maximum.accumulate(rows), np.maximum.accumulate(rows[::-1])[::-1])
    is_uneven = 2 * np.sum(rows < k.COMB_SMALL * rows.max()) > len(rows)
    is_hump = (rows >= k.COMB_HUMP * around).all() and rows[
        [0, -1]
    ].max() < k.COMB_SMALL**2 * rows.max()
    if not (teeth >= k.COMB_TEETH and (is_hump or (is_spiky and is_uneven))):
        return None
    origin, step = centres[np.argmax(rows)], k.COMB_GRID * usual
    lower, share = np.divmod((g.x - origin) / step, 1)
    points, which = np.unique(np.r_[lower, lower + 1], return_inverse=True)
    n = np.bincount(which, np.r_[g.n * (1 - share), g.n * share])
    return Sketch(origin + step * points, n, 0 * n)


def two_states(g, is_whole):
    """Two values that hold all the rows but one, unless rare counts would often look so."""
    two = np.argsort(-g.n, kind="stable")[:2]
    (common, rare), others = g.n[two], g.n.sum() - g.n[two].sum()
    if len(g.x) > 3 or others > 1 or rare < max(k.RARE * g.n.sum(), k.LEAST_SIDE) or g.sd.any():
        return []
    may_be_counts = others > 0 or not is_whole or np.allclose(g.x, [0, 1], 0, 1e-9)
    third = rare**2 / (2 * common)
    if may_be_counts and math.exp(-third) * (1 + others * third) >= LEVEL:
        return []
    return [Cut(g.x[two].mean(), *np.sort(g.x[two]), 1.0, "single_value")]


# Wild values


def high_fence(g):
    """Six widths of the core above it, and more if that is its longer side."""
    rows, middle = g.n.sum(), g.past(g.n.sum() / 2)
    tail = k.CORE_TAIL * (rows - g.n[middle] if g.n[middle] > rows / 2 else rows)
    low, high = g.past(tail), len(g.x) - 1 - g.mirrored().past(tail)
    if high - low < 4:  # A few steps of the rounding are no width.
        low, high = max(low - 1, 0), min(high + 1, len(g.x) - 1)
    least, median, most = g.x[[low, middle, high]]
    skew = (most - median) / (median - least) if least < median < most else 1
    return most + k.WILD_WIDTHS * (most - least) * max(skew, 1)


def without_high_wild_values(g, cuts, total):
    """The rows and cuts that are left. Some values of `g` have no rows."""
    while cuts and not cuts[-1].shows_on_own_axis:
        far, near = (g.take((g.n > 0) & (side * (g.x - cuts[-1].place) > 0)) for side in (1, -1))
        if not (
            0 < far.n.sum() < k.RARE * total and len(near.n) and near.n.max() < near.n.sum() / 2
        ):
            break
        low, median, high = map(far.quantile, (0.1, 0.5, 0.9))
        is_hump = far.n.sum() >= k.LEAST_FAR_HUMP and high - median > k.FAR_HUMP_SKEW * (
            median - low
        )
        if is_hump or median <= high_fence(near):
            break
        cuts = cuts[:-1]
    top = g.take((g.n > 0) & (population_of(g.x, cuts) == len(cuts)))
    return g.n * (len(top.x) < 3 or g.x <= high_fence(top)), cuts


def mirrored(cuts):
    return [replace(cut, place=-cut.place, low=-cut.high, high=-cut.low) for cut in cuts[::-1]]


def survey(g):
    """The cuts in valleys, the rows that the normals are fitted to, and which are point masses."""
    finest, widths = np.diff(g.x).min(), heap_widths(g)
    start = count_codes(g, widths, finest)
    stop = len(g.x) - count_codes(g.take(np.s_[start:]).mirrored(), widths[::-1], finest)
    inner, kept, cuts = g.take(np.s_[start:stop]), np.zeros(len(g.x)), []
    kept[start:stop], piles = inner.n, (False, False)
    if stop - start > 2:
        widths = widths[start:stop]
        ratios, usual = spikes(inner, widths)
        is_inside = np.r_[False, ratios[1:-1] > 0, False]
        clipped = inner._replace(n=np.where(is_inside, usual, inner.n))
        edges, below = knots(clipped)
        edges, below = level_heaps(edges, below, inner.x[widths > 0], widths[widths > 0])
        cuts = valleys(clipped, edges, below, piles := ratios[[0, -1]] > 0)
        if grid := comb_grid(clipped, cuts, is_inside.sum() > 1):
            grid = grid.take(grid.n > 1e-9)
            cuts = valleys(grid, *knots(grid), (False, False)) if len(grid.x) > 2 else []
        is_mass = (ratios >= POINT_MASS) & (inner.n >= MIN_ROWS)
        kept[start:stop] = np.where(is_mass, usual * is_inside, inner.n)
    if not cuts and (cuts := two_states(inner, len(inner.x) == len(g.x))):
        kept[start:stop] = inner.n
    elif len(inner.x) == 2 and inner.n.min() < k.RARE * inner.n.sum():
        kept[start + np.argmin(inner.n)] = 0

    is_mass = kept < g.n
    kept, cuts = without_high_wild_values(g._replace(n=kept), cuts, g.n.sum())
    kept, cuts = without_high_wild_values(g._replace(n=kept).mirrored(), mirrored(cuts), g.n.sum())
    kept, cuts = kept[::-1].copy(), mirrored(cuts)

    # A side that is nearly all one pile is a single value, and must be as common as one.
    for end, side in (stop - 1, -1), (start, 0):
        own, least = population_of(g.x, cuts), k.COMMON if len(cuts) > 1 else k.RARE
        if (
            cuts
            and piles[side]
            and (kept[own == own[end]].sum() - kept[end]) / k.TOUCHING
            < g.n[end]
            < least * g.n.sum()
        ):
            cuts.pop(side)

    # A point mass that is most of its population belongs to it, and so does one with no other.
    own, fewest = population_of(g.x, cuts), min(MIN_ROWS, k.TOUCHING * g.n.sum())
    others = np.bincount(own, kept, len(cuts) + 1)
    for i in start + np.flatnonzero(is_mass[start:stop]):
        near = g.x[(own == own[i]) & (kept > 0)]
        is_within = i in (start, stop - 1) or near.min(initial=np.inf) < g.x[i] < near.max(
            initial=-np.inf
        )
        rest = g._replace(n=kept).take((own == own[i]) & (kept > 0))
        if cuts and k.COMMON * g.n.sum() <= g.n[i] <= others[own[i]] / k.TOUCHING:
            is_low = 2 * rest.n[rest.x < g.x[i]].sum() < others[own[i]]
            value, rest = (g.x[i], rest) if is_low else (-g.x[i], rest.mirrored())
            is_within &= not falls_away(value, rest.take(rest.x >= value))
        if is_within and g.n[i] > others[own[i]] and (cuts or others[0] < fewest):
            kept[i] = g.n[i]
    return cuts, g.n if is_mass.any() and not cuts and kept.sum() < fewest else kept, is_mass


# Two normals against one population


def bins(g):
    """The inner edges, between values, and the rows below each. Bins are finer in the tails."""
    rows, through = g.n.sum(), np.cumsum(g.n)
    count = int(min(max(k.BINS_PER_ROOT * math.sqrt(rows), 20), 64, rows / 2))
    u = np.arange(1, count) / count
    ranks = 2 * count * u + (rows - 2 * count) * u * u * (3 - 2 * u)
    after = np.unique(np.searchsorted(through - g.n / 2, ranks))
    after = after[(after > 0) & (after < len(g.x))]
    gaps, half = g.x[after] - g.x[after - 1], math.sqrt(3) * g.sd
    shift = np.clip((half[after - 1] - half[after]) / 2, -0.45 * gaps, 0.45 * gaps)
    return g.x[after - 1] + gaps / 2 + shift, through[after - 1]


def smooth_deviance(edges, below, rows):
    """A gamma regression of the bins' widths on 1, z and z², with z the normal score."""
    if len(edges) < 5:
        return 0.0
    z, weights = special.ndtri((below + 0.5) / (rows + 1)), np.diff(below)
    y, z = np.log(np.diff(edges) / np.diff(z)), (z[1:] + z[:-1]) / 2
    terms = np.c_[z, z * z] - np.average(np.c_[z, z * z], 0, weights)
    y -= np.average(y, weights=weights)

    def solved(h, gradient, least):
        curvature = max(np.linalg.solve(h, gradient)[1], least)
        return np.array([(gradient[0] - h[0, 1] * curvature) / h[0, 0], curvature])

    fit = solved(terms.T * weights @ terms, terms.T @ (weights * y), k.LEAST_CURVATURE)
    best = np.inf
    for _ in range(4):
        shares = weights * np.exp(np.clip(y - terms @ fit, -300, 300))
        deviance = 2 * weights.sum() * math.log(shares.sum() / weights.sum())
        shares /= shares.sum()
        gradient = shares @ terms
        h = terms.T * shares @ terms - np.outer(gradient, gradient)
        step = solved(h, gradient, k.LEAST_CURVATURE - fit[1])
        if (gain := weights.sum() * step @ gradient) < 1:
            return min(best, max(deviance - gain, 0))
        best, fit = min(best, deviance), fit + step / max(abs(step[0]) + 2 * abs(step[1]), 1)
    return best


def past_chance(deviance, freedom):
    return (deviance - max(freedom, 1)) / math.sqrt(2 * max(freedom, 1))


class Contest(NamedTuple):
    p: float
    describes: bool
    cut: Cut


def contest(g):
    points, weights = np.r_[g.x - g.sd, g.x + g.sd], np.r_[g.n, g.n] / 2
    fit = bm.fit_array(points, weight=weights, method="likelihood", cells=None).to_pylist()[0]
    if fit["log_likelihood"] is None or fit["threshold"] is None:
        return Contest(1.0, False, None)
    w, means, stds = (
        np.array([fit[f"{p}_low"], fit[f"{p}_high"]]) for p in ("weight", "mean", "std")
    )
    (edges, below), rows, place = bins(g), g.n.sum(), fit["threshold"]
    counts, freedom = np.diff(np.r_[0, below, rows]), max(len(edges) - 5, 1)
    expected = rows * np.diff(np.r_[0, special.ndtr((edges[:, None] - means) / stds) @ w, 1])
    deviance = -2 * counts @ np.log(np.maximum(expected / counts, 1e-9))
    misfit = max(deviance - freedom - math.sqrt(2 * freedom), 0)
    lead = smooth_deviance(edges, below, rows) - deviance - k.COUNTED_AGAIN * misfit + k.HEAD_START
    crosses = abs(np.diff(np.log(w / stds) - ((place - means) / stds) ** 2 / 2)[0]) < 1e-3
    separation = np.diff(means)[0] / math.sqrt(np.sum(stds**2 / w) / rows)
    are_two = crosses and separation > k.LEAST_SEPARATION and w.min() >= k.LEAST_WEIGHT
    p = (
        max(math.exp(-max(lead, 0) / 2), fit["p_value"])
        if are_two and g.x[0] < place < g.x[-1]
        else 1
    )
    cut = Cut(place, place, place, fit["valley_depth"], "normals")
    return Contest(p, past_chance(deviance - k.RIPPLE**2 * rows, freedom) < k.DESCRIBES, cut)


def log_offset(g):
    """What to add to a skewed, positive population before taking logs; or None."""
    median = g.quantile(0.5)
    is_skewed = g.x[-1] - median > 2.5 * (median - g.x[0])
    if g.x[0] >= 0 and is_skewed and g.quantile(0.9) > k.LOG_SPAN * g.quantile(0.1):
        return 0.0 if g.x[0] > 0 else g.x[1]
    return None


def second_look(g, cuts):
    """A cut inside the largest population: on logs if it is skewed, or else beside others."""
    own = population_of(g.x, cuts)
    part = g.take(own == np.argmax(np.bincount(own, g.n)))
    if part.n.sum() < g.n.sum() / 2 or len(part.x) < MIN_ROWS:
        return []
    if (offset := log_offset(part)) is not None:
        part = Sketch(np.log(part.x + offset), part.n, part.sd / (part.x + offset))
    elif not cuts:
        return []
    edges, below = bins(part)
    if past_chance(smooth_deviance(edges, below, part.n.sum()), len(edges) - 4) < 1:
        return []
    p, _, cut = contest(part)
    if p >= LEVEL or (offset is not None and cut.depth == 0):  # Logs can be flat enough to pass.
        return []
    place = cut.place if offset is None else math.exp(cut.place) - offset
    return [replace(cut, place=place, low=place, high=place)]


# Single values, and the main cut


def with_states(g, kept, is_mass, cuts):
    """Give back the point masses that are populations, commonest first."""
    total, kept = g.n.sum(), kept.copy()
    for i in sorted(np.flatnonzero(is_mass), key=lambda i: -g.n[i])[:2]:
        share, value, others = g.n[i] / total, g.x[i], np.arange(len(g.x)) != i
        below, above = (
            g._replace(n=kept).take((kept > 0) & others & (s * g.x > s * value)) for s in (-1, 1)
        )
        is_small = g.n[i] < min(MIN_ROWS, k.TOUCHING * total)
        if kept[i] == g.n[i] or is_small or not len(below.x) + len(above.x):
            continue
        is_low = below.n.sum() < above.n.sum()
        if min(below.n.sum(), above.n.sum()) <= k.CORE_TAIL * kept.sum():
            near, rest, end = (value, above, 0) if is_low else (-value, below.mirrored(), -1)
            depth = is_apart = lies_apart(near, rest)
            if cuts and not is_apart:
                rest = rest.take(rest.x <= abs(cuts[end].place - value) + near)
                is_apart = len(rest.x) > 0 and falls_away(near, rest)
            least = (k.COMMON if cuts else k.RARE) if is_apart else np.inf if cuts else k.TOUCHING
            sides = [above.x[0]] if is_low else [below.x[-1]]
        elif any(cut.low < value < cut.high for cut in cuts):
            depth, least, sides = True, k.COMMON, [below.x[-1], above.x[0]]
        else:
            continue
        if share >= least * (1 - 1e-12):
            if len(sides) == 1:
                kept[g.x < value if is_low else g.x > value] = 0
                cuts = [cut for cut in cuts if (cut.place > sides[0]) == is_low]
            else:
                cuts = [cut for cut in cuts if not cut.low < value < cut.high]
            kept[i], depth = g.n[i], float(depth)
            cuts += [
                Cut((value + x) / 2, *sorted((value, x)), depth, "single_value") for x in sides
            ]
    return kept, sorted(cuts, key=lambda cut: cut.place)


def main_cut(g, cuts):
    """The greatest variance between the sides, with far rows drawn in, times the depth."""
    x = np.log(g.x + (g.x[1] if g.x[0] == 0 else 0)) if g.x[0] >= 0 else g.x
    low, median, high = (g._replace(x=x).quantile(p) for p in (k.CORE_TAIL, 0.5, 1 - k.CORE_TAIL))
    z = np.arcsinh((x - median) / ((high - low) / 2 or (x[-1] - x[0]) / 2))

    def worth(cut):
        sides = [g.n * (g.x <= cut.place), g.n * (g.x > cut.place)]
        if not all(side.any() for side in sides):
            return 0
        distance = np.average(z, weights=sides[1]) - np.average(z, weights=sides[0])
        return (cut.depth + k.DEPTH_OF_A_SHOULDER) * sides[0].sum() * sides[1].sum() * distance**2

    return max(cuts, key=worth)


def is_near_floor(g, place, cut):
    between = (g.x > place) != (g.x > np.clip(place, cut.low, cut.high))
    return g.n[between].sum() <= k.SAME_CUT * g.n.sum()


def verdict(g):
    g = without_noise(g)
    if g.n.sum() < 10 or len(g.x) < 2:
        return Verdict(np.nan, [], 0)
    cuts, kept, is_mass = survey(g)
    fitted = g._replace(n=kept).take(kept > 0)
    whole = contest(fitted) if len(cuts) < 2 else Contest(1.0, False, None)
    if not cuts and whole.p < LEVEL:
        cuts = [whole.cut]
    elif cuts and whole.describes and is_near_floor(fitted, whole.cut.place, cuts[0]):
        cuts = [replace(cuts[0], place=whole.cut.place, depth=whole.cut.depth)]
    elif len(cuts) < MOST_CUTS:
        cuts = sorted(cuts + second_look(fitted, cuts), key=lambda cut: cut.place)
    kept, cuts = with_states(g, kept, is_mass, cuts)
    threshold = main_cut(g._replace(n=kept).take(kept > 0), cuts).place if cuts else np.nan
    return Verdict(threshold, cuts, g.n.sum() - kept.sum())
