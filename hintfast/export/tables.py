"""Generation of a model's constants, in the layout that templates/types.c.in declares."""

from collections.abc import Iterator

import numpy as np

from hintfast.data.columns import ColumnSpec
from hintfast.data.validation import FloatArray
from hintfast.export.literals import format_array, format_floats, format_initializer, format_string
from hintfast.export.model import Ensemble, ExportModel
from hintfast.models.network_options import Encoding
from hintfast.models.parameter_layout import ParameterLayout
from hintfast.models.unknown_categories import Mixture

LANE_COUNT = 8
INTEGERS_PER_LINE = 16


def compute_padded_widths(ensemble: Ensemble) -> list[int]:
    """Return the widths of all layers but the last, rounded up to a multiple of `LANE_COUNT`."""
    return [width + -width % LANE_COUNT for width in ensemble.layers[:-1]]


def generate_tables(model: ExportModel, name: str) -> Iterator[str]:
    """Yield the definitions of the arrays that predictions read, and of the public names."""
    for index, ensemble in enumerate(model.ensembles):
        yield from _generate_ensemble_arrays(ensemble, index, model)
    ensembles = (_format_ensemble(each, index) for index, each in enumerate(model.ensembles))
    yield format_array("static const ensemble ensembles", ensembles, 1)
    transforms = (format_initializer(format_floats(row)) for row in model.response_transforms)
    yield format_array("static const response_transform response_transforms", transforms, 1)
    columns = map(_format_column, model.columns, model.mixtures, strict=True)
    yield format_array("static const column_spec column_specs", columns, 1)
    for role, names in ("input", model.input_names), ("output", model.output_names):
        if names:
            declaration = f"const char *const {name}_{role}_names"
            yield format_array(declaration, map(format_string, names), 1)


def _format_column(column: ColumnSpec, mixture: Mixture | None) -> str:
    if column.categories is None:
        return "{NUMERIC, 0, NULL}"
    components = "NULL"
    if mixture is not None:
        codes, weights = mixture.codes.tolist(), format_floats(mixture.cumulative_weights)
        pairs = map(format_initializer, zip(codes, weights, strict=True))
        components = f"(const mixture_component[]){format_initializer(pairs)}"
    kind = "ORDERED" if column.ordered else "UNORDERED"
    return format_initializer([kind, len(column.categories), components])


def _format_ensemble(ensemble: Ensemble, index: int) -> str:
    options, layers = ensemble.options, ensemble.layers
    fields = {
        "activation": ensemble.activation,
        "feature_count": layers[0],
        "hidden_layer_count": len(layers) - 2,
        "logit_count": layers[-1],
        "has_skip_connection": int(options.skip_connection),
        "member_count": options.members,
        "group_size": 1 if options.group is None else len(options.group),
        "features": f"features_{index}" if options.encoding else "NULL",
    }
    for field in "widths", "response_indices", "group", "group_signs", "parameters":
        fields[field] = f"{field}_{index}"
    return "{" + ",\n     ".join(f".{field} = {value}" for field, value in fields.items()) + "}"


def _generate_ensemble_arrays(ensemble: Ensemble, index: int, model: ExportModel) -> Iterator[str]:
    options = ensemble.options
    group = np.arange(len(model.columns)) if options.group is None else options.group
    integer_arrays = {
        "widths": compute_padded_widths(ensemble),
        "response_indices": ensemble.response_indices,
        "group": np.ravel(group).tolist(),
    }
    for field, values in integer_arrays.items():
        yield format_array(f"static const int {field}_{index}", values, INTEGERS_PER_LINE)
    group_signs = [1.0] if options.group_signs is None else options.group_signs
    yield format_array(f"static const double group_signs_{index}", format_floats(group_signs))
    if options.encoding:
        yield from _generate_feature_arrays(options.encoding, index)
    layout = ParameterLayout(ensemble.layers, options.skip_connection, options.members)
    members = layout.split_members(ensemble.parameters)
    blocks = [block for member in members for block in _pad_parameters(layout, member)]
    parameters = format_floats(np.concatenate(blocks, axis=None), "" if model.is_float64 else "f")
    yield format_array(f"static const real parameters_{index}", parameters)


def _generate_feature_arrays(encoding: Encoding, index: int) -> Iterator[str]:
    column_indices = encoding.compute_feature_columns()
    offsets = encoding.embedding_offsets
    if offsets is None:
        offsets = np.full(len(column_indices), -1, np.int32)
    if offsets.max() >= 0:
        embeddings = format_floats(np.asarray(encoding.embedding_values))
        yield format_array(f"static const double embeddings_{index}", embeddings)
    constants = np.column_stack(
        [
            *(encoding.origin, encoding.slope, encoding.low, encoding.high),
            *(encoding.softness, encoding.missing),
        ]
    )
    features = []
    for column_index, offset, row in zip(column_indices, offsets, constants, strict=True):
        if offset >= 0:
            kind, embedding = "EMBEDDING", f"embeddings_{index} + {offset}"
        else:
            kind, embedding = "ONE_HOT" if encoding.one_hot[column_index] else "RAMP", "NULL"
        features.append(format_initializer([kind, column_index, *format_floats(row), embedding]))
    yield format_array(f"static const feature features_{index}", features, 1)


def _pad_matrix(matrix: FloatArray, pad_rows: bool = False) -> FloatArray:
    row_padding = -len(matrix) % LANE_COUNT if pad_rows else 0
    return np.pad(matrix, [(0, row_padding), (0, -matrix.shape[1] % LANE_COUNT)])


def _pad_parameters(layout: ParameterLayout, parameters: FloatArray) -> Iterator[FloatArray]:
    """Yield one member's parameters as the padded blocks of `ensemble.parameters` in C."""
    *hidden_layers, output_layer, skip_weights = layout.split_blocks(parameters)
    for layer in hidden_layers:
        yield _pad_matrix(layer[:-1], pad_rows=True)
        yield _pad_matrix(layer[-1:])
    blocks = output_layer[:-1], skip_weights, output_layer[-1:]
    yield np.hstack([_pad_matrix(block.T) for block in blocks])
