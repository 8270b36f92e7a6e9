"""Serialization of networks, committees and predictors. docs/files.md specifies the keys."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from hintfast.data.columns import COLUMN_KINDS, ColumnSpec
from hintfast.data.names import deserialize_name, serialize_name
from hintfast.data.records import (
    SCALAR_TYPES,
    Record,
    UnsavedSetting,
    get_array,
    get_field,
    get_finite_array,
    get_labels,
    get_list,
    get_optional_array,
    serialize_labels,
)
from hintfast.models.committee import Committee
from hintfast.models.network import ConstrainedNetwork, Network
from hintfast.models.network_options import Encoding, NetworkOptions
from hintfast.models.parameter_layout import ParameterLayout
from hintfast.models.predictor import OutputNetwork, Predictor
from hintfast.objectives.links import get_link


def _serialize_names(names: Iterable[Hashable] | None) -> list[Any] | None:
    return None if names is None else list(map(serialize_name, names))


def _get_names(record: Record, key: str, count: int) -> tuple[Any, ...] | None:
    if record[key] is None:
        return None
    names = tuple(map(deserialize_name, get_field(record, key, list, tuple)))
    if len(names) != count:
        raise ValueError(f"the list {key!r} must have {count} names, got {len(names)}")
    return names


def _convert_optional_array(values: ArrayLike | None, dtype: DTypeLike) -> NDArray[Any] | None:
    return None if values is None else np.asarray(values, dtype)


def _serialize_layers(network: Network) -> Record:
    return {
        "layers": list(network.layers),
        "activation": network.activation,
        "output": network.output,
        "parameters": network.parameters.copy(),
    }


def serialize_network(network: Network) -> Record:
    """Return the record of a plain network."""
    return _serialize_layers(network) | {"input_names": _serialize_names(network.input_names)}


def restore_network(network: Network, record: Record, version: int) -> None:
    """Initialize `network`, which may be a bare instance of a subclass, from its record."""
    layers = get_list(record, "layers", int)
    # Checked before the constructor allocates, so that `layers` cannot exceed the file's size.
    parameters = get_array(record, "parameters", "f", ParameterLayout(layers).parameter_count)
    activation, output = record["activation"], record["output"]
    Network.__init__(network, layers, activation, output, parameters.dtype, parameters=parameters)
    if version > 1:
        network.input_names = _get_names(record, "input_names", layers[0])


def deserialize_network(record: Record, version: int) -> Network:
    """Create a plain network from its record."""
    network = Network.__new__(Network)
    restore_network(network, record, version)
    return network


def _serialize_encoding(encoding: Encoding) -> Record:
    return {
        "first": np.asarray(encoding.first, np.int32),
        "one_hot": np.asarray(encoding.one_hot, np.bool),
        "origin": np.asarray(encoding.origin, np.float64),
        "slope": np.asarray(encoding.slope, np.float64),
        "low": np.asarray(encoding.low, np.float64),
        "high": np.asarray(encoding.high, np.float64),
        "softness": np.asarray(encoding.softness, np.float64),
        "missing": np.asarray(encoding.missing, np.float64),
        "embedding_offsets": _convert_optional_array(encoding.embedding_offsets, np.int32),
        "embedding_values": _convert_optional_array(encoding.embedding_values, np.float64),
    }


def _deserialize_encoding(record: Record, version: int, feature_count: int) -> Encoding:
    one_hot = get_array(record, "one_hot", "b", None) != 0
    first = get_array(record, "first", "i", len(one_hot) + 1).astype(np.int32)
    if first[0] != 0 or first[-1] != feature_count or (first[1:] < first[:-1]).any():
        raise ValueError("the encoding's features do not match the first layer")
    origin = get_array(record, "origin", "f", feature_count)
    embedding_offsets = embedding_values = None
    if version == 1:
        # The missing-value indicator of a one-hot column had origin -1, now the unknown code.
        origin[np.repeat(one_hot, np.diff(first)) & (origin == -1)] = -2
    elif record["embedding_offsets"] is not None:
        embedding_offsets = get_array(record, "embedding_offsets", "i", feature_count)
        embedding_offsets = embedding_offsets.astype(np.int32)
        embedding_values = get_finite_array(record, "embedding_values", None)
    return Encoding(
        first=first,
        one_hot=one_hot,
        origin=origin,
        slope=get_array(record, "slope", "f", feature_count),
        low=get_array(record, "low", "f", feature_count),
        high=get_array(record, "high", "f", feature_count),
        softness=get_array(record, "softness", "f", feature_count),
        missing=get_array(record, "missing", "f", feature_count),
        embedding_offsets=embedding_offsets,
        embedding_values=embedding_values,
    )


def _serialize_constrained_network(network: ConstrainedNetwork) -> Record:
    options = network.options
    assert options.encoding is not None
    return _serialize_layers(network) | {
        "members": options.members,
        "linear_path": options.skip_connection,
        "encoding": _serialize_encoding(options.encoding),
        "discrete": _convert_optional_array(options.discrete, np.bool),
        "group": _convert_optional_array(options.group, np.int32),
        "group_signs": _convert_optional_array(options.group_signs, np.float64),
        "rates": _convert_optional_array(options.rates, network.dtype),
        "signs": _convert_optional_array(options.signs, network.dtype),
    }


def _deserialize_constrained_network(
    record: Record, version: int, column_count: int
) -> ConstrainedNetwork:
    layers = get_list(record, "layers", int)
    member_count = get_field(record, "members", int)
    skip_connection = get_field(record, "linear_path", bool)
    layout = ParameterLayout(layers, skip_connection, member_count)
    # Checked before the constructor allocates, so that `layers` cannot exceed the file's size.
    parameters = get_array(record, "parameters", "f", layout.parameter_count)
    encoding = _deserialize_encoding(record["encoding"], version, layers[0])
    if len(encoding.one_hot) != column_count:
        raise ValueError(f"a network reads {len(encoding.one_hot)} of {column_count} columns")
    group = get_optional_array(record, "group", "i", None, column_count)
    rates = get_optional_array(record, "rates", "f", layout.member_size)
    options = NetworkOptions(
        encoding=encoding,
        discrete=get_optional_array(record, "discrete", "b", column_count),
        group=group,
        group_signs=None if group is None else get_finite_array(record, "group_signs", len(group)),
        skip_connection=skip_connection,
        rates=rates,
        signs=None if rates is None else get_array(record, "signs", "f", layout.member_size),
        members=member_count,
    )
    activation, output = record["activation"], record["output"]
    return ConstrainedNetwork(
        options, layers, activation, output, parameters.dtype, parameters=parameters
    )


def serialize_committee_state(committee: Committee) -> Record:
    """Return the record of a fitted committee's state, without its settings."""
    return {
        "weights": np.asarray(committee.weights, np.float64),
        "converged": committee.converged,
        "epochs": committee.epochs,
        "columns": _serialize_names(committee.columns),
    }


def restore_committee_state(committee: Committee, record: Record) -> None:
    """Set the fitted attributes of `committee` from its record."""
    weights = get_finite_array(record, "weights", None, None)
    if len(weights) % 2 == 0 or not weights.size:
        raise ValueError(f"the committee's weights have the shape {weights.shape}")
    committee.weights = weights
    committee.converged = get_field(record, "converged", bool)
    committee.epochs = get_field(record, "epochs", int)
    committee.columns = _get_names(record, "columns", weights.shape[1] - 1)


def serialize_committee(committee: Committee) -> Record:
    """Return the record of a fitted committee with its settings. A callable rule is omitted."""
    return serialize_committee_state(committee) | {
        "members": committee.members,
        "rule": committee.rule if isinstance(committee.rule, str) else None,
        "learning_rate": committee.learning_rate,
        "max_epochs": committee.max_epochs,
        "shuffle": committee.shuffle,
        "seed": committee.seed,
    }


def deserialize_committee(record: Record) -> Committee:
    """Create a committee from its record, which is the same in every format version."""
    committee = Committee(
        members=record["members"],
        rule=UnsavedSetting("rule") if record["rule"] is None else get_field(record, "rule", str),
        learning_rate=record["learning_rate"],
        max_epochs=record["max_epochs"],
        shuffle=record["shuffle"],
        seed=record["seed"],
    )
    restore_committee_state(committee, record)
    return committee


def _serialize_column(column: ColumnSpec) -> Record:
    return {
        "name": serialize_name(column.name),
        "categories": None if column.categories is None else serialize_labels(column.categories),
        "ordered": column.ordered,
        "kind": column.kind,
        "category_weights": _convert_optional_array(column.category_weights, np.float64),
    }


def _deserialize_column(record: Record, version: int) -> ColumnSpec:
    if version == 1:
        record = record | {"kind": None, "category_weights": None}
    if record["kind"] not in (None, *COLUMN_KINDS):
        raise ValueError(f"a column has the unknown kind {record['kind']!r}")
    categories = None if record["categories"] is None else get_labels(record, "categories")
    category_weights = None
    if record["category_weights"] is not None:
        weights = get_finite_array(record, "category_weights", len(categories or ()))
        if weights.min(initial=0) < 0:
            raise ValueError("the array 'category_weights' holds a negative weight")
        category_weights = tuple(weights.tolist())
    return ColumnSpec(
        name=deserialize_name(record["name"]),
        categories=categories,
        ordered=get_field(record, "ordered", bool),
        kind=record["kind"],
        category_weights=category_weights,
    )


def serialize_predictor(predictor: Predictor) -> Record:
    """Return the record of all that an estimator needs to predict and to continue training."""
    training_state = predictor.training_state
    return {
        "columns": list(map(_serialize_column, predictor.columns)),
        "parts": [
            {"outputs": list(part.outputs), "network": _serialize_constrained_network(part.network)}
            for part in predictor.networks
        ],
        "link": predictor.link.name,
        "center": predictor.center,
        "scale": predictor.scale,
        "low": predictor.low,
        "high": predictor.high,
        "classes": predictor.classes,
        "target_names": _serialize_names(predictor.target_names),
        "flat": predictor.flat,
        "training_state": None if training_state is None else dict(training_state),
    }


def deserialize_predictor(record: Record, version: int) -> Predictor:
    """Create a predictor from its record, and check that its fields are consistent."""
    columns = tuple(
        _deserialize_column(column, version) for column in get_list(record, "columns", dict)
    )
    networks = tuple(
        OutputNetwork(
            network=_deserialize_constrained_network(part["network"], version, len(columns)),
            outputs=get_list(part, "outputs", int),
        )
        for part in get_list(record, "parts", dict)
    )
    center = get_finite_array(record, "center", None)
    output_count = len(center)
    predictor = Predictor(
        columns=columns,
        networks=networks,
        link=get_link(get_field(record, "link", str)),
        center=center,
        scale=get_finite_array(record, "scale", output_count),
        low=get_array(record, "low", "f", output_count).astype(np.float64),
        high=get_array(record, "high", "f", output_count).astype(np.float64),
        classes=_get_classes(record),
        target_names=_get_names(record, "target_names", output_count),
        flat=get_field(record, "flat", bool),
        training_state=None if version == 1 else _get_training_state(record),
    )
    _check_predictor(predictor)
    return predictor


def _get_classes(record: Record) -> NDArray[Any] | None:
    if isinstance(record["classes"], list):  # a file holds an array of objects as a list
        return np.array(get_list(record, "classes", *SCALAR_TYPES), object)
    return get_optional_array(record, "classes", "biufSUMmOT", None)


def _get_training_state(record: Record) -> dict[str, NDArray[Any]] | None:
    """Return the named arrays, whose keys and shapes `partial_fit` checks."""
    if (arrays := get_field(record, "training_state", dict, type(None))) is None:
        return None
    return {key: get_array(arrays, key, "if", *np.shape(array)) for key, array in arrays.items()}


def _check_predictor(predictor: Predictor) -> None:
    output_count, parts = len(predictor.center), predictor.networks
    output_indices = sorted(index for part in parts for index in part.outputs)
    if not parts or output_indices != list(range(output_count)):
        raise ValueError(f"the parts must serve each of the {output_count} outputs once")
    for part in parts:
        expected = predictor.link.count_outputs(part.network.layers[-1])
        if len(part.outputs) != expected:
            raise ValueError(f"a part must serve {expected} outputs, got {len(part.outputs)}")
    class_count = None if predictor.classes is None else len(predictor.classes)
    if class_count != (max(output_count, 2) if predictor.link.gives_probabilities else None):
        raise ValueError(f"the classes do not match the {output_count} outputs")
    if not predictor.link.supports_output_count(output_count):
        raise ValueError(f"the link {predictor.link.name!r} cannot have {output_count} outputs")
    if not (predictor.low <= predictor.high).all():
        raise ValueError("the array 'low' exceeds 'high'")
