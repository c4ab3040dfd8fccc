"""Every tuned number of the verdict. `docs/method.md` gives the rules that they belong to.

`tests/test_rules.py` switches off each in turn, and shows a group that then goes wrong.
"""

# Ties.

# Values this close, beside their size and the gaps around them, differ only by rounding error.
SAME_VALUE = 3e-4
# A gap this many times the steps beyond it sets a value apart.
APART_STEPS = 10.0
# Instruments use few codes. More values than this make a population.
MOST_CODES = 4
# Heaps have more rows than the values between them, by so many standard errors.
HEAP_ERRORS = 2.5
# The heaps next to one have at least this share of its rows, and lie this evenly on each side.
HEAP_PEER, HEAP_EVENNESS = 0.5, 0.15
# Heaps stand on a level floor: this share of the rows between them lies in the middle half.
HEAP_FLOOR = 0.2
# A value with this many times the rows of its neighbours would pass for a peak.
SPIKE = 3.0
# A cell with a spread needs so many rows to be a heap or a spike; fewer are chance.
LEAST_POOLED_TIE = 16.0
# Where one of the other values holds this share of their rows, rounding alone makes spikes.
COARSE = 0.2
# The tail beyond a limit is this many times as long as the stretch inside that has as many rows.
PILE_LENGTH = 2.0

# Valleys.

# From this many rows on, dips are sought in 64 bins and not 32.
MANY_ROWS = 1000.0
# A dip must show with this much added to the root of its rows, and taken from those of its peaks.
DOUBT = 0.5
# The densities at which a dip is measured, beside that of its lower peak.
LEVELS = (0.06, 0.15, 0.27, 0.4, 0.55, 0.7, 0.87, 1.05)
# Between peaks that lie this factor apart, the cut is placed on the log axis.
FAR_PEAKS = 8.0
# Real densities ripple by about this share, which no number of rows makes a valley.
RIPPLE = 0.035
# Evidence shrinks where a peak holds less than this share of its side, as a chance clump does.
PEAK_SHARE = 0.7
# A valley is this wide beside the narrower peak, so that a chance gap is none.
VALLEY_WIDTH = 0.15
# The stronger side counts with this weight, up to a cap. It gives small groups their power.
STRONGER_WEIGHT, STRONGER_CAP = 0.65, 20.0
# Only this many times the weaker peak's rows count on the stronger side, nearest first. Otherwise
# every clump in a long tail would borrow the strength of the mode.
STRONGER_ROWS = 3.0
# The price of each e-fold more places to look, and the score that a valley needs.
PER_LOG_PLACES, LEAST_SCORE = 2.0, 11.0
# Even a few distinct values count as so many places, since their steps are no surer.
FEWEST_PLACES = 16
# The score that makes p smaller by a factor of e, from simulation.
SCORE_PER_LOG_P = 3.0
# A side of a valley has at least so many rows.
LEAST_SIDE = 3.0
# Logs are tried if at most this share is negative, and the positive values span this factor.
LOG_NEGATIVES, LOG_SPAN = 0.2, 4.0
# The floor reaches this far up from the bottom to the lower peak.
FLOOR = 0.1
# So many peaks at like distances may be the teeth of a comb. They are if they rise and fall as one
# hump: each has a share of the rows of those on both sides of it, and the outer two are tiny, under
# the square of the small share of the tallest. Among spikes, it is enough that most are small.
COMB_TEETH, COMB_HUMP, COMB_SMALL = 7, 0.8, 0.3
# A comb is read again on a grid this many teeth wide.
COMB_GRID = 3.0

# Rows that belong to no population.

# The core is all but this share at each end. Wild values lie so many of its widths beyond it, which
# for one normal is 21 standard deviations from its mean.
CORE_TAIL, WILD_WIDTHS = 0.05, 6.0
# The least share of a single value that is a population: beside any number of others; beside one
# that it touches; and beside one that it lies apart from. A rarer scatter of far rows is wild.
COMMON, TOUCHING, RARE = 1 / 3, 0.1, 0.03
# A population falls away towards a value if the stretch on that side is this much the longer.
FALLS_AWAY = 1.3
# So many far rows, whose upper half is this much the longer as a lognormal's is, are no scatter.
LEAST_FAR_HUMP, FAR_HUMP_SKEW = 30.0, 1.7

# Two normals against one population.

# The test has about this many bins for each root of the rows.
BINS_PER_ROOT = 2.5
# With less curvature than this, the one population would have two peaks.
LEAST_CURVATURE = -0.5
# The normals were not fitted to the bins, and answer for the open ones too, so they start ahead.
HEAD_START = 3.5
# Their misfit past chance counts this much again, or they would win on any odd shape.
COUNTED_AGAIN = 0.65
# Normals whose means are within so many standard errors, or with so light a part, trace tails.
LEAST_SEPARATION, LEAST_WEIGHT = 5.0, 0.05
# The normals are reported if their deviance is within so many standard deviations of chance, and at
# most this share of the rows lies between their threshold and the valley's floor.
DESCRIBES, SAME_CUT = 6.0, 0.02
# Under asinh, means this far on each side of zero are one population that it has torn in two.
TORN = 0.5

# The main cut.

# Added to each depth, so that a large shoulder can beat a valley beside a few rows.
DEPTH_OF_A_SHOULDER = 0.1

# With cut="background": a lower population with under this share of the rows is passed over; and
# the window in which the peak is sought reaches so many spreads each way.
LEAST_BACKGROUND, PEAK_REACH = 0.1, 1.6
