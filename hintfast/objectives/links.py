"""Link functions, which map a network's logits to its outputs along the last axis."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from hintfast.data.validation import FloatArray

MIN_PROBABILITY = 1e-6  # keeps the logit of a class frequency finite


class Link(ABC):
    """The map from logits to outputs.

    Attributes
    ----------
    name : str
        The value of `Network.output`, and the key in model files.
    output_range : (float, float)
    odd_output_sum : float
        f(x) + f(Sx) when the logits are odd under S.
    is_identity : bool
        Whether the outputs are the logits, and so share their shape constraints.
    couples_outputs : bool
        Whether each output depends on all the logits.
    gives_probabilities : bool
    """

    name: ClassVar[str]
    output_range: ClassVar[tuple[float, float]]
    odd_output_sum: ClassVar[float]
    is_identity: ClassVar[bool] = False
    couples_outputs: ClassVar[bool] = False
    gives_probabilities: ClassVar[bool] = False

    @abstractmethod
    def apply(self, logits: FloatArray) -> FloatArray:
        """Return the outputs."""

    @abstractmethod
    def invert(self, outputs: FloatArray) -> FloatArray:
        """Return finite logits that give about these outputs."""

    @abstractmethod
    def backpropagate(self, outputs: FloatArray, output_gradients: FloatArray) -> FloatArray:
        """Return the gradients with respect to the logits."""

    def reduce_scores(self, scores: FloatArray) -> FloatArray:
        """Turn the last layer's values, with shape (n, units), into logits."""
        return scores

    def count_outputs(self, unit_count: int) -> int:
        """Return the number of outputs that a last layer of this width serves."""
        return unit_count

    def supports_output_count(self, output_count: int) -> bool:
        """Return whether an estimator with this link can have so many outputs."""
        return True


class IdentityLink(Link):
    """The outputs are the logits."""

    name = "linear"
    output_range = -math.inf, math.inf
    odd_output_sum = 0.0
    is_identity = True

    def apply(self, logits: FloatArray) -> FloatArray:
        return logits

    def invert(self, outputs: FloatArray) -> FloatArray:
        return outputs

    def backpropagate(self, outputs: FloatArray, output_gradients: FloatArray) -> FloatArray:
        return output_gradients


class ProbabilityLink(Link):
    """A link whose outputs are class probabilities."""

    output_range = 0.0, 1.0
    odd_output_sum = 1.0
    gives_probabilities = True

    @abstractmethod
    def compute_log_probabilities(self, logits: FloatArray) -> FloatArray:
        """Return the log probability of every class."""

    def apply(self, logits: FloatArray) -> FloatArray:
        return np.exp(self.compute_log_probabilities(logits)[..., -logits.shape[-1] :])

    def backpropagate(self, outputs: FloatArray, output_gradients: FloatArray) -> FloatArray:
        """Multiply by the Jacobian, diag(p) - p p^T."""
        terms = output_gradients * outputs
        return np.asarray(terms - outputs * terms.sum(axis=-1, keepdims=True))


class SigmoidLink(ProbabilityLink):
    """p = 1 / (1 + exp(-z)). An estimator has one logit, which is for the second of two classes."""

    name = "sigmoid"

    def compute_log_probabilities(self, logits: FloatArray) -> FloatArray:
        return np.asarray(-np.logaddexp(0, logits * [1.0, -1.0]))

    def invert(self, outputs: FloatArray) -> FloatArray:
        probabilities = outputs.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return np.log(probabilities / (1 - probabilities))

    def supports_output_count(self, output_count: int) -> bool:
        return output_count == 1


class SoftmaxLink(ProbabilityLink):
    """p_k = exp(z_k) / sum_j exp(z_j)."""

    name = "softmax"
    couples_outputs = True

    def compute_log_probabilities(self, logits: FloatArray) -> FloatArray:
        shifted = logits - logits.max(axis=-1, keepdims=True)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))

    def invert(self, outputs: FloatArray) -> FloatArray:
        return np.log(outputs.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))

    def supports_output_count(self, output_count: int) -> bool:
        return output_count > 1


class VoteLink(IdentityLink):
    """A committee's output is the fraction of its members whose score is above 0."""

    name = "vote"
    output_range = 0.0, 1.0
    odd_output_sum = 1.0
    is_identity = False
    gives_probabilities = True

    def reduce_scores(self, scores: FloatArray) -> FloatArray:
        return np.asarray(np.mean(scores > 0, axis=1, keepdims=True))

    def count_outputs(self, unit_count: int) -> int:
        return 1


LINKS: dict[str, Link] = {
    link.name: link for link in (IdentityLink(), SigmoidLink(), SoftmaxLink(), VoteLink())
}


def get_link(name: str) -> Link:
    """Look up a link by name. Raise ValueError for an unknown one."""
    if name not in LINKS:
        raise ValueError(f"link must be one of {', '.join(map(repr, LINKS))}, got {name!r}.")
    return LINKS[name]
