from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type _FloatArray = NDArray[np.floating[Any]]
type _Doubles = NDArray[np.float64]

ACTIVATIONS: dict[str, int]
COMMITTEE_RULES: dict[str, int]
DEFAULT_BATCH_SIZE: int
DEFAULT_OPTIMIZER: dict[str, float]
LINKS: dict[str, int]
MAX_COMMITTEE_MAGNITUDE: float
MAX_COMMITTEE_WEIGHTS: int
MAX_GROUP_SIZE: int
OBJECTIVE_KINDS: dict[str, int]
OPTIMIZER_METHODS: dict[str, int]
SCHEDULE_KINDS: dict[str, int]

def build_info() -> dict[str, str]: ...
def compute_objective(
    kind: int,
    outputs: list[Any],
    references: list[Any],
    convert: Callable[[object, str], _FloatArray],
) -> tuple[Any, ...]: ...
def is_table(values: object) -> bool: ...
def is_finite(values: _FloatArray) -> bool: ...
def count_dense_features_and_tables(options: object) -> tuple[int, int]: ...
def generate_group(generators: NDArray[np.int32]) -> NDArray[np.int32] | None: ...
def check_optimizer(settings: Mapping[str, float]) -> None: ...

class CompiledNetwork:
    def __init__(
        self,
        layers: Sequence[int],
        activation: str,
        output: str,
        element_size: int,
        options: object = None,
    ) -> None: ...
    def initialize_weights(self, seed: int) -> None: ...
    @property
    def input_count(self) -> int: ...
    @property
    def parameters(self) -> _FloatArray: ...
    def compute_outputs(self, X: object, threads: int) -> _FloatArray | None: ...
    def compute_logits(self, X: object, threads: int) -> _FloatArray | None: ...
    def compute_jacobian(self, X: object, threads: int) -> _FloatArray | None: ...

class CompiledScheduler:
    step: int
    def __init__(
        self,
        schedule: Mapping[str, int],
        weights: _FloatArray | None,
        hint_count: int,
        adapter: object,
    ) -> None: ...
    def choose(self, step: int, errors: _FloatArray) -> int: ...

class CompiledRegularizer:
    def __init__(
        self,
        layer_weights: _FloatArray,
        skip_weights: _FloatArray,
        feature_offsets: NDArray[np.int32],
        feature_penalties: _FloatArray,
        column_penalties: _FloatArray,
        connection_penalties: _FloatArray | None,
        *,
        column_adaptivity: float = 0,
        connection_adaptivity: float = 0,
    ) -> None: ...
    def set_weight_decay(self, parameters: _FloatArray, decay_rates: _FloatArray) -> None: ...
    def apply_feature_and_column_lassos(self, step_size: float, adaptivity: float) -> None: ...
    def apply_connection_lasso(self, step_size: float, adaptivity: float) -> None: ...

class Trace:
    steps: NDArray[np.int64]
    errors: _Doubles
    visits: NDArray[np.int64]
    row_count: int
    def __init__(self, owner: CompiledLearner, capacity: int, interval: int) -> None: ...
    def close(self, owner: CompiledLearner) -> None: ...

class CompiledLearner:
    step: int
    def __init__(
        self,
        network: CompiledNetwork,
        schedule: Mapping[str, int],
        schedule_adapter: object,
        optimizer: Mapping[str, float],
        batch_size: int,
        threads: int,
        seed: int,
    ) -> None: ...
    def set_hint(self, index: int, registration: object) -> None: ...
    def set_weights(self, weights: _FloatArray | None) -> None: ...
    def set_regularizer(
        self, regularizer: CompiledRegularizer, interval: int, step_scale: float
    ) -> None: ...
    def check_step_count(self, step_count: int) -> None: ...
    def run(self, step_count: int, trace: Trace) -> None: ...
    def estimate_errors(self) -> _Doubles: ...
    def compute_error_and_gradient(self, exact: bool) -> tuple[float, _FloatArray]: ...

class InvalidFieldError(ValueError): ...

def get_default_committee_settings() -> dict[str, Any]: ...
def check_committee_settings(settings: dict[str, Any]) -> None: ...
def fit_committee(
    settings: dict[str, Any],
    X: _Doubles,
    y: _Doubles,
    initial_weights: _Doubles | None,
    sample_weight: _Doubles | None,
    signs: _Doubles | None,
    chunk_cost: int = 0,
) -> tuple[_Doubles, bool, int]: ...
def predict_committee(weights: _Doubles, X: _Doubles) -> _Doubles: ...
def correct_committee(
    weights: _Doubles,
    x: _Doubles,
    label: float,
    rule: str | Callable[[float], float],
    learning_rate: float,
) -> bool: ...
