"""The estimators' losses, as functions of logits and targets with the outputs on the last axis.

The kernels have each loss's gradient for training. These classes serve validation, calibration
and `partial_fit`.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.objectives.links import IdentityLink, Link, ProbabilityLink, SigmoidLink, SoftmaxLink


class Loss(ABC):
    """A negative log likelihood, with its link.

    Attributes
    ----------
    link : Link
    kernel_kind : str
        The kind of the `HintSpec` that trains on this loss.
    is_classification : bool
    is_quadratic : bool
        Whether the curvature is constant. One Newton step is then exact, and the noise variance
        is a free parameter.
    """

    link: Link
    kernel_kind: ClassVar[str]
    is_classification: ClassVar[bool] = False
    is_quadratic: ClassVar[bool] = False

    def expand_targets(self, targets: FloatArray, total: float = 1) -> FloatArray:
        """Return the targets as `compute_row_losses` takes them. Class weights sum to `total`."""
        return targets

    @abstractmethod
    def compute_row_losses(self, logits: FloatArray, expanded_targets: FloatArray) -> FloatArray:
        """Return each row's loss, summed over the outputs."""

    @abstractmethod
    def compute_curvatures(self, outputs: FloatArray) -> FloatArray:
        """Return the diagonal of the negative log likelihood's Hessian in the logits."""

    @abstractmethod
    def compute_directional_curvatures(self, logits: FloatArray, slopes: FloatArray) -> FloatArray:
        """Return each row's second derivative along the direction `slopes` in the logits."""

    @abstractmethod
    def compute_divergence(self, first_logits: FloatArray, second_logits: FloatArray) -> float:
        """Return the mean symmetric Kullback-Leibler divergence between two models' predictions."""


class SquaredLoss(Loss):
    """(z - y)**2 with the identity link, for real targets."""

    link = IdentityLink()
    kernel_kind = "squared"
    is_quadratic = True

    def compute_row_losses(self, logits: FloatArray, expanded_targets: FloatArray) -> FloatArray:
        return np.asarray(np.square(logits - expanded_targets).sum(axis=-1))

    def compute_curvatures(self, outputs: FloatArray) -> FloatArray:
        return np.ones_like(outputs)

    def compute_directional_curvatures(self, logits: FloatArray, slopes: FloatArray) -> FloatArray:
        return np.asarray(np.vecdot(slopes, slopes))

    def compute_divergence(self, first_logits: FloatArray, second_logits: FloatArray) -> float:
        return float(np.mean((first_logits - second_logits) ** 2))


class LogLoss(Loss):
    """The cross-entropy, -sum_k y_k log p_k, for one-hot or soft class labels."""

    link: ProbabilityLink
    kernel_kind = "log"
    is_classification = True

    def compute_row_losses(self, logits: FloatArray, expanded_targets: FloatArray) -> FloatArray:
        return np.asarray(-np.vecdot(self.link.compute_log_probabilities(logits), expanded_targets))

    def compute_curvatures(self, outputs: FloatArray) -> FloatArray:
        return outputs * (1 - outputs)

    def compute_directional_curvatures(self, logits: FloatArray, slopes: FloatArray) -> FloatArray:
        probabilities = self.link.apply(logits.astype(np.float64))
        variances = np.vecdot(probabilities, slopes**2) - np.vecdot(probabilities, slopes) ** 2
        return np.asarray(np.maximum(variances, 0))

    def compute_divergence(self, first_logits: FloatArray, second_logits: FloatArray) -> float:
        first, second = map(self.link.compute_log_probabilities, (first_logits, second_logits))
        return float(np.mean(np.vecdot(np.exp(first) - np.exp(second), first - second)))


class BinaryLogLoss(LogLoss):
    """The log loss of two classes. The one target is the probability of the second."""

    link = SigmoidLink()

    def expand_targets(self, targets: FloatArray, total: float = 1) -> FloatArray:
        return np.concatenate([total - targets, targets], axis=-1)


class MultinomialLogLoss(LogLoss):
    """The log loss of three or more classes."""

    link = SoftmaxLink()


LOSSES_BY_LINK: dict[str, Loss] = {
    loss.link.name: loss for loss in (SquaredLoss(), BinaryLogLoss(), MultinomialLogLoss())
}


def get_loss(link: Link) -> Loss:
    """Return the loss that an estimator with this link minimizes."""
    if link.name not in LOSSES_BY_LINK:
        raise ValueError(f"No loss is defined for the link {link.name!r}.")
    return LOSSES_BY_LINK[link.name]
