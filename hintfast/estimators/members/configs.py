"""The training configs among which the hyperparameter search selects.

bench/tuning/ablation.py measures what each one contributes.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

from hintfast.objectives.losses import Loss


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of one member.

    Attributes
    ----------
    step_count : int
        For a table of `REFERENCE_ROW_COUNT` rows.
    weight_decay, column_lasso, feature_lasso, connection_lasso, adaptive_lasso_strength
        The strengths in `create_regularizer`.
    learning_rate : float
    ramp_rate, jump_rate, hat_rate : float
        Factors on the learning rate of those features. At 0 the features are omitted.
    ramp_decay : float
        The factor on the ramps' weight decay.
    form : {"plain", "additive", "rules"}
        "plain" has random first-layer weights. "additive" trains only the skip connection, so
        columns do not interact. "rules" has no skip connection and no linear features, and each
        first-layer unit starts as a conjunction or disjunction of thresholds.
    gain, ramp_gain : float
        The factor on the Glorot range of the first layer, and a further factor for the ramps.
        In the form "rules", `gain` is the magnitude of the initial weights.
    mixup_fraction : float
        The fraction of each batch that is interpolated with other rows.
    jitter : float
        The half-width of the uniform input noise, in standard deviations.
    huber_delta : float
        For regression, in standard deviations of the target; 0 selects the squared error.
    screened : bool
        Read only the columns of `select_informative_columns`.
    deep_activation : {"mixed", "sorted", "silu"} or None
        If given, the network has more hidden layers, all with this activation.
    follow_up_configs : tuple of TrainingConfig
        More expensive configs, which are tried only if this one has the lowest loss.
    """

    step_count: int
    _: KW_ONLY
    weight_decay: float
    column_lasso: float
    feature_lasso: float = 0.0
    connection_lasso: float = 0.0
    adaptive_lasso_strength: float = 4.0
    learning_rate: float = 0.015
    ramp_rate: float = 0.6
    ramp_decay: float = 2.0
    jump_rate: float = 0.0
    hat_rate: float = 0.0
    form: Literal["plain", "additive", "rules"] = "plain"
    gain: float = 2.0
    ramp_gain: float = 0.0
    mixup_fraction: float = 0.0
    jitter: float = 0.0
    huber_delta: float = 0.0
    screened: bool = False
    deep_activation: Literal["mixed", "sorted", "silu"] | None = None
    follow_up_configs: tuple[TrainingConfig, ...] = ()

    @property
    def is_deep(self) -> bool:
        return self.deep_activation is not None

    def replace_recursively(self, **changes: Any) -> TrainingConfig:
        """Apply `changes` to this config and to its follow-up configs."""
        return replace(
            self,
            **changes,
            follow_up_configs=tuple(
                config.replace_recursively(**changes) for config in self.follow_up_configs
            ),
        )


REFERENCE_ROW_COUNT, MIN_LARGE_ROW_COUNT, MIN_WIDE_COLUMN_COUNT = 500, 6000, 40
LARGE_TABLE_STEP_COUNT = 1000

# Follow-up configs, for tables with little noise
DEEP = TrainingConfig(
    2400,
    weight_decay=0.1,
    column_lasso=0.075,
    connection_lasso=0.011,
    adaptive_lasso_strength=10,
    learning_rate=0.006,
    ramp_rate=0,
    gain=1.1,
    huber_delta=0.03,
    deep_activation="silu",
)
# Most of its units saturate, which extrapolates more safely where rows are sparse.
DEEP_SATURATING = replace(
    DEEP, step_count=3000, learning_rate=0.0033, gain=1, deep_activation="mixed"
)
DEEP_WEAK_REGULARIZATION = TrainingConfig(
    3000,
    weight_decay=0.025,
    column_lasso=0.035,
    connection_lasso=0.004,
    ramp_rate=0,
    gain=2.2,
    huber_delta=0.1,
    deep_activation="sorted",
)
DEEP_WITH_RAMPS = TrainingConfig(
    1800,
    weight_decay=0.025,
    column_lasso=0.02,
    connection_lasso=0.013,
    adaptive_lasso_strength=1,
    ramp_rate=1.3,
    ramp_decay=0.45,
    gain=4.3,
    ramp_gain=0.25,
    huber_delta=0.13,
    deep_activation="sorted",
)
SMOOTH_FOLLOW_UPS = DEEP, DEEP_SATURATING, DEEP_WEAK_REGULARIZATION

# For few rows or much noise
SHORT_STRONG_DECAY = TrainingConfig(
    80, weight_decay=10, column_lasso=1.5, adaptive_lasso_strength=0
)
SHORT_NO_LASSO = TrainingConfig(80, weight_decay=1, column_lasso=0, learning_rate=0.01)
STRONG_REGULARIZATION = TrainingConfig(
    300, weight_decay=1.5, column_lasso=0.4, adaptive_lasso_strength=0
)
LINEAR = TrainingConfig(
    200, weight_decay=0.3, column_lasso=0.1, learning_rate=0.04, ramp_rate=0, form="additive"
)
MIXUP_NOISE = TrainingConfig(
    400,
    weight_decay=1.1,
    column_lasso=0.08,
    learning_rate=0.024,
    ramp_rate=1,
    gain=6,
    mixup_fraction=0.3,
    jitter=0.55,
)

# For thresholds and logical rules
STEPWISE = TrainingConfig(
    350,
    weight_decay=0.2,
    column_lasso=0.3,
    feature_lasso=0.75,
    adaptive_lasso_strength=0,
    ramp_rate=1.5,
    ramp_decay=0.2,
    jump_rate=1.5,
)
RULES = TrainingConfig(
    900,
    weight_decay=0.3,
    column_lasso=0.05,
    learning_rate=0.011,
    ramp_rate=1.2,
    ramp_decay=1,
    jump_rate=1.2,
    form="rules",
    gain=3,
    follow_up_configs=(DEEP_WITH_RAMPS,),
)
SPARSE_RULES = replace(
    RULES,
    step_count=320,
    weight_decay=0.1,
    feature_lasso=0.35,
    connection_lasso=0.1,
    follow_up_configs=(),
)
JITTERED_RULES = replace(RULES, step_count=1200, jitter=0.25, follow_up_configs=())

# For smooth functions
SMOOTH = TrainingConfig(
    900,
    weight_decay=0.08,
    column_lasso=0.2,
    learning_rate=0.012,
    ramp_rate=0,
    follow_up_configs=SMOOTH_FOLLOW_UPS,
)
SPARSE = TrainingConfig(
    800,
    weight_decay=0.15,
    column_lasso=0.35,
    connection_lasso=0.06,
    learning_rate=0.014,
    follow_up_configs=SMOOTH_FOLLOW_UPS,
)
MIXUP = TrainingConfig(
    400,
    weight_decay=0.13,
    column_lasso=0.06,
    connection_lasso=0.12,
    learning_rate=0.01,
    ramp_decay=1.4,
    gain=5,
    ramp_gain=0.45,
    mixup_fraction=0.5,
)

# For fine detail and little noise
WEAK_REGULARIZATION = TrainingConfig(
    1200,
    weight_decay=0.14,
    column_lasso=0.06,
    connection_lasso=0.04,
    adaptive_lasso_strength=0,
    learning_rate=0.019,
    ramp_rate=0.4,
    ramp_decay=0.7,
    gain=4,
    ramp_gain=0.25,
    follow_up_configs=(DEEP_WITH_RAMPS, DEEP_WEAK_REGULARIZATION),
)

REGRESSION_CONFIGS = (
    *(SHORT_STRONG_DECAY, SHORT_NO_LASSO, LINEAR, STEPWISE, RULES),
    *(SMOOTH, SPARSE, MIXUP, WEAK_REGULARIZATION),
)
# Steps on a wide table are expensive, so more configs would make the trials too short.
WIDE_REGRESSION_CONFIGS = (
    SHORT_STRONG_DECAY,
    SHORT_NO_LASSO,
    LINEAR,
    STEPWISE,
    SPARSE_RULES,
    SMOOTH,
    SPARSE,
)
CLASSIFICATION_CONFIGS = (
    *(SHORT_STRONG_DECAY, SHORT_NO_LASSO, MIXUP_NOISE),
    *(STEPWISE, SPARSE_RULES, JITTERED_RULES, SMOOTH, MIXUP),
)
LARGE_TABLE_CONFIGS = (
    STRONG_REGULARIZATION,
    STEPWISE,
    SPARSE_RULES,
    SMOOTH,
    SPARSE,
    WEAK_REGULARIZATION,
)


def _adapt_to_large_table(*configs: TrainingConfig) -> tuple[TrainingConfig, ...]:
    """Equalize the step counts: every trial is truncated, so the longest would always win."""
    follow_ups = WEAK_REGULARIZATION.follow_up_configs
    return tuple(
        replace(
            config, follow_up_configs=() if config is STRONG_REGULARIZATION else follow_ups
        ).replace_recursively(step_count=LARGE_TABLE_STEP_COUNT)
        for config in configs
    )


def select_configs(
    row_count: int, column_count: int, loss: Loss, uses_screening: bool
) -> tuple[TrainingConfig, ...]:
    """Return the candidates for a table.

    With `uses_screening`, some still read all columns, in case many have a weak effect each.
    """
    if row_count >= MIN_LARGE_ROW_COUNT:
        default = _adapt_to_large_table(*LARGE_TABLE_CONFIGS)
        unscreened = _adapt_to_large_table(STRONG_REGULARIZATION, SMOOTH, WEAK_REGULARIZATION)
        screened = _adapt_to_large_table(STEPWISE, SPARSE_RULES, SMOOTH, SPARSE)
    elif loss.is_classification:
        default = CLASSIFICATION_CONFIGS
        unscreened = SHORT_STRONG_DECAY, SHORT_NO_LASSO, MIXUP_NOISE, STEPWISE, SMOOTH, MIXUP
        screened = STEPWISE, SPARSE_RULES, JITTERED_RULES, SMOOTH
    else:
        is_wide = column_count >= MIN_WIDE_COLUMN_COUNT
        default = WIDE_REGRESSION_CONFIGS if is_wide else REGRESSION_CONFIGS
        unscreened = SHORT_STRONG_DECAY, SHORT_NO_LASSO, LINEAR, SPARSE_RULES, SMOOTH
        screened = STEPWISE, RULES, SMOOTH, SPARSE
    if not uses_screening:
        return default
    return *unscreened, *(config.replace_recursively(screened=True) for config in screened)
