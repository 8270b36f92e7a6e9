"""The common form of networks, committees and estimators from which C is generated."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from hintfast.data.columns import ColumnSpec
from hintfast.data.names import format_name
from hintfast.data.validation import FloatArray, check_matrix
from hintfast.models.committee import Committee
from hintfast.models.network import Network
from hintfast.models.network_options import NetworkOptions
from hintfast.models.predictor import Predictor
from hintfast.models.unknown_categories import Mixture


class Link(Enum):
    """The mapping from logits to `y`. The names are those in templates/types.c.in."""

    LINEAR = auto()
    SIGMOID = auto()
    TWO_CLASSES = auto()
    SOFTMAX = auto()
    VOTE_SIGN = auto()
    VOTE_CLASS = auto()


NETWORK_LINKS = {"linear": Link.LINEAR, "sigmoid": Link.SIGMOID, "softmax": Link.SOFTMAX}
PREDICTOR_LINKS = {
    "linear": Link.LINEAR,
    "sigmoid": Link.TWO_CLASSES,
    "softmax": Link.SOFTMAX,
    "vote": Link.VOTE_CLASS,
}
ACTIVATIONS = {"tanh": "TANH", "relu": "RELU", "silu": "SILU", "mixed": "MIXED", "sorted": "SORTED"}


@dataclass(frozen=True, eq=False)
class Ensemble:
    """One network with its members, and the indices of the responses that its logits give.

    `activation` is a name from templates/types.c.in.
    """

    layers: tuple[int, ...]
    activation: str
    parameters: FloatArray
    options: NetworkOptions
    response_indices: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class ExportModel:
    """All that the generated C depends on.

    A response is one output of the link. `y` holds the responses, except that two classes share
    one response and a vote reduces all responses to one number.

    Attributes
    ----------
    response_transforms : array of shape (responses, 4)
        The center, scale, lower bound and upper bound of each response.
    mixtures : tuple of Mixture or None
        For each column, the categories that are averaged for an unknown one.
    output_names : tuple of str, or None
        The names of the targets, or the class labels.
    """

    ensembles: tuple[Ensemble, ...]
    link: Link
    response_transforms: FloatArray
    columns: tuple[ColumnSpec, ...]
    mixtures: tuple[Mixture | None, ...]
    input_names: tuple[str, ...] | None = None
    output_names: tuple[str, ...] | None = None

    @property
    def is_vote(self) -> bool:
        return self.link in (Link.VOTE_SIGN, Link.VOTE_CLASS)

    @property
    def response_count(self) -> int:
        return len(self.response_transforms)

    @property
    def output_count(self) -> int:
        """The length of `y`."""
        return 1 if self.is_vote else self.response_count + (self.link is Link.TWO_CLASSES)

    @property
    def allows_missing(self) -> bool:
        return all(ensemble.options.encoding for ensemble in self.ensembles)

    @property
    def has_categories(self) -> bool:
        return any(column.categories is not None for column in self.columns)

    @property
    def is_float64(self) -> bool:
        return any(ensemble.parameters.itemsize == 8 for ensemble in self.ensembles)


def create_export_model(model: Any) -> ExportModel:
    """Convert a network, a committee or a fitted estimator."""
    if isinstance(model, Network):
        ensemble = _convert_network(model, range(model.layers[-1]))
        link = _translate_kind(NETWORK_LINKS, model.output, "link")
        return _create_plain_model(ensemble, link, model.input_names)
    if isinstance(model, Committee):
        return _convert_committee(model)
    if hasattr(type(model), "_predictor"):  # isinstance would have to import scikit-learn
        return _convert_predictor(model._predictor)
    raise TypeError(
        "model must be a hintfast Network, Committee or fitted estimator, got "
        f"{type(model).__name__}. For a search or a pipeline, pass the estimator inside it."
    )


def _translate_kind[T](kinds: Mapping[str, T], kind: str, description: str) -> T:
    if kind not in kinds:
        raise ValueError(f"export_c supports the {description}s {list(kinds)}, got {kind!r}.")
    return kinds[kind]


def _format_names(names: Iterable[Hashable] | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(map(format_name, names))


def _convert_network(network: Network, response_indices: Iterable[int]) -> Ensemble:
    return Ensemble(
        layers=network.layers,
        activation=_translate_kind(ACTIVATIONS, network.activation, "activation"),
        parameters=network.parameters,
        options=network._options or NetworkOptions(),
        response_indices=tuple(response_indices),
    )


def _create_plain_model(
    ensemble: Ensemble, link: Link, input_names: Iterable[Hashable] | None
) -> ExportModel:
    """Return a model with numeric columns only, and with unscaled, unbounded responses."""
    encoding = ensemble.options.encoding
    column_count = len(encoding.one_hot) if encoding else ensemble.layers[0]
    return ExportModel(
        ensembles=(ensemble,),
        link=link,
        response_transforms=np.tile([0, 1, -np.inf, np.inf], (len(ensemble.response_indices), 1)),
        columns=(ColumnSpec(),) * column_count,
        mixtures=(None,) * column_count,
        input_names=_format_names(input_names),
    )


def _convert_committee(committee: Committee) -> ExportModel:
    weights = check_matrix(committee._get_fitted_weights(), "weights").astype(np.float64).T
    input_count, member_count = len(weights) - 1, weights.shape[1]
    committee.predict(np.empty((0, input_count)))  # validates the shape of the weights
    layers = input_count, member_count  # no hidden layer, so the activation is unused
    ensemble = Ensemble(layers, "TANH", weights.ravel(), NetworkOptions(), (0,))
    return _create_plain_model(ensemble, Link.VOTE_SIGN, committee.columns)


def _convert_predictor(predictor: Predictor) -> ExportModel:
    names = [column.name for column in predictor.columns]
    return ExportModel(
        ensembles=tuple(_convert_network(p.network, p.outputs) for p in predictor.networks),
        link=_translate_kind(PREDICTOR_LINKS, predictor.link.name, "link"),
        response_transforms=np.column_stack(
            [predictor.center, predictor.scale, predictor.low, predictor.high]
        ),
        columns=predictor.columns,
        mixtures=tuple(predictor.unknown_mixtures),
        input_names=None if all(name is None for name in names) else _format_names(names),
        output_names=_format_names(predictor.target_names)
        if predictor.classes is None
        else tuple(map(str, predictor.classes)),
    )
