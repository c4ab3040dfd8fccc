"""Every result column, declared once.

Kernels build G fits in a (COLUMNS, G) array, where NaN means no result. Each constant here is a
column's row in that array. Schemas and the reference's table follow from `TABLE`.
"""

import enum
from typing import Any, NamedTuple


class Units(enum.Enum):
    """What becomes of a column when the values are shifted or transformed."""

    UNMOVED = enum.auto()
    POSITION = enum.auto()  # Moves with a shift, and stays on the transformed scale.
    CUT = enum.auto()  # Moves with a shift, and goes back through the transform.


class Column(NamedTuple):
    name: str
    kind: type
    meaning: str
    row: int | None = None  # None if it repeats the option of the same name.
    methods: tuple[str, ...] = ()  # Those that give it, if not all do.
    needs: str | None = None  # The option without which it is absent.
    nullable: bool = True
    units: Units = Units.UNMOVED
    labels: tuple[str, ...] = ()  # The texts that its numbers stand for.


TABLE: list[Column] = []


def _result(name: str, kind: type, meaning: str, **details: Any) -> int:
    row = sum(column.row is not None for column in TABLE)
    TABLE.append(Column(name, kind, meaning, row, **details))
    return row


def _option(name: str, kind: type, meaning: str) -> None:
    TABLE.append(Column(name, kind, meaning, needs=name))


def _of_pair(name: str, kind: type, meaning: str, **details: Any) -> int:
    return _result(name, kind, meaning, methods=_PAIRS, **details)


def _error(name: str, methods: tuple[str, ...]) -> int:
    meaning = f"The standard error of `{name}`."
    return _result(f"{name}_se", float, meaning, methods=methods, needs="std_errors")


STATUSES = (
    "invalid",
    "too_few",
    "constant",
    "one_normal",
    "outliers",
    "one_population",
    "degenerate",
    "approximate",
    "ok",
    "several",
)
(
    INVALID,
    TOO_FEW,
    CONSTANT,
    ONE_NORMAL,
    OUTLIERS,
    ONE_POPULATION,
    DEGENERATE,
    APPROXIMATE,
    OK,
    SEVERAL,
) = range(len(STATUSES))

BASES = ("valley", "normals", "single_value", "forced", "background")
VALLEY, NORMALS, SINGLE_VALUE, FORCED, BACKGROUND = range(len(BASES))

SYSTEMS = ("S1", "S2", "symmetric", "equal_variance")
S1, S2, SYMMETRIC, EQUAL_VARIANCE = range(len(SYSTEMS))

# With the option `components`, whatever the method, a result has a row for each component.
BY_COMPONENT = "components"
_POSITION, _ROBUST, _BY_LIKELIHOOD = Units.POSITION, ("robust",), ("robust", "likelihood")
_EACH, _PAIRS = (BY_COMPONENT,), (*_BY_LIKELIHOOD, "moments")

N = _result("n", int, "Rows used.", nullable=False)
N_MISSING = _result("n_missing", int, "Rows skipped as null, NaN or infinite.", nullable=False)
N_OUT_OF_DOMAIN = _result(
    "n_out_of_domain",
    int,
    "Rows that the transform has no result for.",
    needs="transform",
    nullable=False,
)
TOTAL_WEIGHT = _result("total_weight", float, "The weight of the rows used.", needs="weight")
N_BELOW = _result(
    "n_below", int, "Rows at or below the low limit; with `weight`, their weight.", needs="limits"
)
N_ABOVE = _result("n_above", int, "The same for the high limit.", needs="limits")
N_SET_ASIDE = _result(
    "n_set_aside",
    int,
    "Rows left out of the mixture as a fill value, a pile at a limit, or wild values; with "
    "`weight`, their weight. They still count in `n`, `mean` and `std`, and still get labels.",
    methods=_ROBUST,
)
STATUS = _result("status", str, "See [Statuses](#statuses).", labels=STATUSES)
POPULATIONS = _result("populations", int, "How many the data show.", methods=_ROBUST)
COMPONENTS = _result("components", int, "How many the group has.", methods=_EACH)
COMPONENT = _result("component", int, "From 0, by rising mean.", methods=_EACH)
WEIGHT = _result("weight", float, "The component's share.", methods=_EACH)
WEIGHT_LOW = _of_pair(
    "weight_low",
    float,
    "The share of the component with the smaller mean or, with equal means, the smaller spread.",
)
WEIGHT_HIGH = _of_pair("weight_high", float, "The share of the other component.")
MEAN_LOW = _of_pair("mean_low", float, "The low component's mean.", units=_POSITION)
MEAN_HIGH = _of_pair("mean_high", float, "The high component's mean.", units=_POSITION)
STD_LOW = _of_pair("std_low", float, "The low component's standard deviation.")
STD_HIGH = _of_pair("std_high", float, "The high component's standard deviation.")
MEAN = _result(
    "mean", float, "Of the whole group or, with `components`, of the component.", units=_POSITION
)
STD = _result("std", float, "Likewise, with divisor n.")
THRESHOLD = _of_pair(
    "threshold",
    float,
    "Where the probability of high rises through one half, in the data's own units.",
    units=Units.CUT,
)
THRESHOLD_MIN = _result(
    "threshold_min",
    float,
    "The lowest cut that the data supports as well: on a valley's floor, or in a 95% interval.",
    methods=_ROBUST,
    units=Units.CUT,
)
THRESHOLD_MAX = _result("threshold_max", float, "The highest.", methods=_ROBUST, units=Units.CUT)
BASIS = _result(
    "basis",
    str,
    "Why there is a threshold: `valley`, `normals`, `single_value`, `forced` or `background`.",
    methods=_ROBUST,
    labels=BASES,
)
UPPER = _result(
    "upper",
    float,
    "The cut to the next component, in the data's own units.",
    methods=_EACH,
    units=Units.CUT,
)
_option("transform", str, "Its name.")
_option("cofactor", float, "Its value, unless that is 1.")
_option("every", str, "Its value.")
ASHMAN_D = _of_pair("ashman_d", float, "The distance between the means over √((σ₁² + σ₂²) / 2).")
BIMODALITY_INDEX = _of_pair(
    "bimodality_index", float, "That distance times √(w₁w₂ / (w₁σ₁² + w₂σ₂²))."
)
MODES = _of_pair("modes", int, "Peaks of the fitted density.")
VALLEY_DEPTH = _of_pair(
    "valley_depth", float, "One minus the valley's height over the lower peak's, or 0."
)
P_VALUE = _of_pair("p_value", float, "Against one normal, calibrated for the group's size.")
P_SPLIT = _result(
    "p_split",
    float,
    "Against one population of any usual shape. Correct this one over many groups.",
    methods=_ROBUST,
)
MISFIT = _result(
    "misfit",
    float,
    "The largest gap between the cumulative share of the fitted rows and that of the mixture.",
    methods=_ROBUST,
)
LOG_LIKELIHOOD = _result(
    "log_likelihood",
    float,
    "Of the mixture, on the transformed scale.",
    methods=(*_BY_LIKELIHOOD, *_EACH),
)
DELTA_BIC = _result(
    "delta_bic", float, "Positive where BIC favours two normals over one.", methods=_BY_LIKELIHOOD
)
BIC = _result("bic", float, "With mclust's sign, so higher is better.", methods=_EACH)
SYSTEM = _result(
    "system",
    str,
    "`S1`, `S2`, `symmetric` or `equal_variance`.",
    methods=("moments",),
    labels=SYSTEMS,
)
WEIGHT_LOW_SE = _error("weight_low", _PAIRS)
MEAN_LOW_SE = _error("mean_low", _PAIRS)
MEAN_HIGH_SE = _error("mean_high", _PAIRS)
STD_LOW_SE = _error("std_low", _PAIRS)
STD_HIGH_SE = _error("std_high", _PAIRS)
THRESHOLD_SE = _error("threshold", _PAIRS)
WEIGHT_SE, MEAN_SE, STD_SE = (_error(name, _EACH) for name in ("weight", "mean", "std"))

ROWS = {column.name: column.row for column in TABLE if column.row is not None}
COLUMNS = len(ROWS)
POSITIONS = [ROWS[column.name] for column in TABLE if column.units != Units.UNMOVED]
CUTS = [ROWS[column.name] for column in TABLE if column.units == Units.CUT]
