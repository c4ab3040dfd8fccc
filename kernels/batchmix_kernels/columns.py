"""The rows of the (COLUMNS, G) array in which the kernels build G fits. NaN means no result."""

NAMES = (
    "n",
    "n_missing",
    "n_out_of_domain",
    "total_weight",
    "status",
    "weight_low",
    "weight_high",
    "mean_low",
    "mean_high",
    "std_low",
    "std_high",
    "mean",
    "std",
    "threshold",
    "ashman_d",
    "bimodality_index",
    "modes",
    "valley_depth",
    "p_value",
    "log_likelihood",
    "delta_bic",
    "system",
    # The test statistic against one normal.
    "statistic",
    # From a component that is a single value to the next distinct value, towards the other.
    "gap",
    # The mean of a component that is too narrow for the sketch.
    "unresolved_at",
)
(
    N,
    N_MISSING,
    N_OUT_OF_DOMAIN,
    TOTAL_WEIGHT,
    STATUS,
    WEIGHT_LOW,
    WEIGHT_HIGH,
    MEAN_LOW,
    MEAN_HIGH,
    STD_LOW,
    STD_HIGH,
    MEAN,
    STD,
    THRESHOLD,
    ASHMAN_D,
    BIMODALITY_INDEX,
    MODES,
    VALLEY_DEPTH,
    P_VALUE,
    LOG_LIKELIHOOD,
    DELTA_BIC,
    SYSTEM,
    STATISTIC,
    GAP,
    UNRESOLVED_AT,
    COLUMNS,
) = range(len(NAMES) + 1)

# In order of precedence.
STATUSES = (
    "invalid",
    "too_few",
    "constant",
    "one_normal",
    "outliers",
    "degenerate",
    "approximate",
    "ok",
)
INVALID, TOO_FEW, CONSTANT, ONE_NORMAL, OUTLIERS, DEGENERATE, APPROXIMATE, OK = range(len(STATUSES))

SYSTEMS = ("S1", "S2", "symmetric", "equal_variance")
S1, S2, SYMMETRIC, EQUAL_VARIANCE = range(len(SYSTEMS))
