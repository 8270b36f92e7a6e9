"""A training state for a model of file format version 1, which recorded none."""

from dataclasses import replace

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.estimators.incremental.replay import compute_logits
from hintfast.estimators.incremental.state import Model, create_training_state
from hintfast.estimators.members.output_basis import find_ramps
from hintfast.estimators.training_data import TrainingData
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.predictor import Predictor

ASSUMED_ROW_COUNT, ASSUMED_MISSING_FRACTION = 1000, 0.05
# With under 4 outputs, version 1 chose these first hidden widths only from these row counts on.
MIN_ROW_COUNTS = {(32, 32): 5000, (64, 32): 200_000}


def infer_model_state(predictor: Predictor, rng: np.random.Generator) -> Model:
    """Summarize rows with independent columns, drawn to match the first network's encoding.

    The model counts as 1,000 rows of weight 1, or as the fewest rows that its widths imply.
    """
    network = predictor.networks[0].network
    row_count = ASSUMED_ROW_COUNT
    if network.layers[-1] < 4:
        row_count = MIN_ROW_COUNTS.get((network.layers[1], network.layers[2]), row_count)
    rows = np.empty((ASSUMED_ROW_COUNT, len(predictor.columns)))
    for j, column in enumerate(predictor.columns):
        rows[:, j] = _draw_column(network, j, len(column.categories or ()), rng)
    targets = predictor.link.apply(compute_logits(predictor, rows))
    weights = np.full(len(rows), row_count / len(rows))
    data = TrainingData(rows, targets.astype(np.float32), weights)
    state = create_training_state(data, 1, row_count)
    columns = tuple(
        replace(column, category_weights=(row_count / count,) * count)
        if (count := len(column.categories or ()))
        else column
        for column in predictor.columns
    )
    totals = replace(state.totals, squared_weight=row_count)
    return Model(replace(predictor, columns=columns), replace(state, totals=totals))


def _draw_column(
    network: ConstrainedNetwork, column: int, category_count: int, rng: np.random.Generator
) -> FloatArray:
    """Use the quantiles that bound the column's ramps, or else its mean and standard deviation."""
    encoding = network.encoding
    features = np.arange(encoding.first[column], encoding.first[column + 1])
    ramps = features[find_ramps(network)[features]]
    linear_features = features[encoding.high[features] > 1]
    if category_count:
        values = rng.integers(category_count, size=ASSUMED_ROW_COUNT).astype(np.float64)
    elif len(ramps):
        sampled_ramps = rng.choice(ramps, ASSUMED_ROW_COUNT)
        offsets = rng.uniform(encoding.low[sampled_ramps], encoding.high[sampled_ramps])
        values = encoding.origin[sampled_ramps] + offsets / encoding.slope[sampled_ramps]
    elif len(linear_features):
        offsets = rng.standard_normal(ASSUMED_ROW_COUNT).clip(-3, 3)
        values = encoding.origin[linear_features[0]] + offsets / encoding.slope[linear_features[0]]
    else:
        values = np.full(ASSUMED_ROW_COUNT, np.nan)
    if encoding.missing[features].any():
        values[rng.random(ASSUMED_ROW_COUNT) < ASSUMED_MISSING_FRACTION] = np.nan
    return values
