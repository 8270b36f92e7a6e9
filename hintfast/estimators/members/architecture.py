"""The architecture that an ensemble's members share, and stacking of members."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.estimators.features.encoding import FeatureKind, Features
from hintfast.estimators.members.configs import TrainingConfig
from hintfast.hints.hard_constraints import OutputConstraints
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.parameter_layout import ParameterLayout

EXTRA_DEEP_LAYER_COUNT = 2  # the hidden layers that a deep config adds


@dataclass(frozen=True, eq=False)
class Architecture:
    """The features, hard constraints and layers of one ensemble, and its initial output biases."""

    features: Features
    constraints: OutputConstraints
    hidden_widths: tuple[int, ...]
    initial_biases: FloatArray
    activation: str = "mixed"

    @property
    def widths(self) -> tuple[int, ...]:
        """The numbers of features, of each layer's hidden units, and of outputs."""
        return len(self.features.kinds), *self.hidden_widths, len(self.constraints.outputs)

    @property
    def layout(self) -> ParameterLayout:
        """The layout of one member's parameters."""
        return ParameterLayout(self.widths, has_skip_connection=True)

    @property
    def has_hat_basis(self) -> bool:
        return bool((self.features.kinds == FeatureKind.HAT).any())

    def apply_config(self, config: TrainingConfig) -> Architecture:
        """Return the architecture with the depth and the activation that `config` requires."""
        if config.deep_activation is None:
            return self
        activation: str = config.deep_activation
        if activation == "silu" and self.constraints.monotonic_signs.any():
            activation = "sorted"  # SiLU is not monotone
        hidden_widths = self.hidden_widths + self.hidden_widths[-1:] * EXTRA_DEEP_LAYER_COUNT
        return replace(self, hidden_widths=hidden_widths, activation=activation)

    def replace_informative_columns(self, columns: frozenset[int]) -> Architecture:
        """Return the architecture in which screened configs read `columns`."""
        return replace(self, features=replace(self.features, informative_columns=columns))

    def select_features(self, *configs: TrainingConfig) -> Architecture:
        """Return the architecture with only the features that at least one of `configs` uses."""
        is_used = np.any([self.features.find_used_features(config) for config in configs], axis=0)
        return replace(self, features=self.features.select_features(is_used))


def stack_members(members: Sequence[ConstrainedNetwork]) -> ConstrainedNetwork:
    """Combine members into an ensemble, with each weight's largest rate and its sign constraint."""
    rates = np.max([np.asarray(member.options.rates) for member in members], axis=0)
    signs = np.sign(np.sum([np.asarray(member.options.signs) for member in members], axis=0))
    parameters = np.concatenate([member.parameters for member in members])
    return members[0].create_copy(parameters, rates=rates, signs=signs, members=len(members))


def split_members(ensemble: ConstrainedNetwork) -> list[ConstrainedNetwork]:
    """Return a separate network for each member of `ensemble`."""
    return [ensemble.create_copy(member, members=1) for member in ensemble.member_parameters]
