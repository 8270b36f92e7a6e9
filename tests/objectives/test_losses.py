"""Every loss and link against SciPy, scikit-learn and finite differences."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, mean_squared_error

from hintfast.objectives.links import VoteLink, get_link
from hintfast.objectives.losses import LOSSES_BY_LINK, get_loss

# By link: the number of outputs, the reference link and the reference mean loss.
REFERENCES = {
    "linear": (1, lambda logits: logits, mean_squared_error),
    "sigmoid": (1, expit, log_loss),
    "softmax": (3, lambda logits: softmax(logits, axis=1), log_loss),
}
STEP = 1e-4

pytestmark = pytest.mark.parametrize("name", LOSSES_BY_LINK)


def sample_logits_and_targets(rng, name):
    output_count = REFERENCES[name][0]
    targets = np.eye(max(output_count, 2))[np.arange(30) % max(output_count, 2), -output_count:]
    return rng.normal(size=(30, output_count)), targets


def test_loss_and_link_match_their_references(rng, name):
    loss, (logits, targets) = LOSSES_BY_LINK[name], sample_logits_and_targets(rng, name)
    _, apply_reference_link, compute_reference_loss = REFERENCES[name]
    outputs = apply_reference_link(logits)
    np.testing.assert_allclose(loss.link.apply(logits), outputs)
    np.testing.assert_allclose(loss.link.apply(loss.link.invert(outputs)), outputs)
    actual = loss.compute_row_losses(logits, loss.expand_targets(targets)).mean()
    assert actual == pytest.approx(compute_reference_loss(targets, outputs))


def test_derivatives_match_finite_differences(rng, name):
    loss, (logits, targets) = LOSSES_BY_LINK[name], sample_logits_and_targets(rng, name)
    direction, output_gradients = rng.normal(size=(2, *logits.shape))
    shifted = logits + STEP * np.multiply.outer([-1, 0, 1], direction)
    before, outputs, after = loss.link.apply(shifted)
    np.testing.assert_allclose(
        np.vecdot(loss.link.backpropagate(outputs, output_gradients), direction),
        np.vecdot(after - before, output_gradients) / (2 * STEP),
        atol=1e-6,
    )
    losses = loss.compute_row_losses(shifted, loss.expand_targets(targets))
    # The squared error is twice the Gaussian negative log likelihood.
    expected = np.diff(losses, 2, axis=0)[0] / STEP**2 / (2 if loss.is_quadratic else 1)
    actual = loss.compute_directional_curvatures(logits, direction)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_unknown_kinds_are_rejected(name):
    with pytest.raises(ValueError, match=f"{name}.*got 'probit'"):
        get_link("probit")
    with pytest.raises(ValueError, match="link 'vote'"):
        get_loss(VoteLink())
