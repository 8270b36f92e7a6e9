"""Full-batch gradients for external optimizers, and finite-difference checks of hints."""

import copy
import weakref

import numpy as np
from numpy.typing import ArrayLike

from hintfast._kernels.extension import CompiledLearner
from hintfast.data.names import get_column_names
from hintfast.data.validation import FloatArray, check_finite_matrix
from hintfast.hints.base import Hint, assign_hint_name
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.custom import CustomHintAdapter
from hintfast.hints.examples import Examples
from hintfast.models.network import Network
from hintfast.training.learner import Learner, check_network
from hintfast.training.registration import Registration

STEP_SIZE = 1e-6  # of the central differences


def error_and_gradient(network: Network, hint: Hint) -> tuple[float, FloatArray]:
    """Compute a hint's unweighted error over all its rows, and the gradient of that error.

    Parameters
    ----------
    network : Network
    hint : Hint
        Must have explicit points or pairs, and no random transform. An invariance under symmetries
        is averaged over their group.

    Returns
    -------
    error : float
    gradient : ndarray of float64, of the shape of `network.parameters`
        The pair is the return value that `scipy.optimize.minimize` expects with ``jac=True``.

    Examples
    --------
    >>> import hintfast as hf
    >>> network = hf.Network([1, 1])
    >>> network.parameters = [0, 0]
    >>> hf.error_and_gradient(network, hf.Examples([[1], [2]], [1, 2]))
    (2.5, array([-5., -3.]))
    """
    check_network(network)
    # The compiled learner is cached, because creating it costs more than a small pass. The entry is
    # removed while it is in use, so that no two threads share it.
    key = id(hint), network.input_names
    entry = network._exact_passes.pop(key, None) or _create_cache_entry(network, hint, key)
    error, gradient = entry[0].compute_error_and_gradient(exact=True)
    network._exact_passes[key] = entry
    return error, gradient.astype(np.float64, copy=False)


def _create_cache_entry(
    network: Network, hint: Hint, key: object
) -> tuple[CompiledLearner, object]:
    """Create a compiled learner for `hint`, and a weak reference that evicts it from the cache.

    The entry keeps neither `network` nor `hint` alive, and is freed when either of them is.
    """
    name, network_reference = assign_hint_name(hint, ()), weakref.ref(network)
    if not isinstance(hint, Examples) and not (
        isinstance(hint, BuiltInHint) and (hint.pairs or hasattr(hint.points, "shape"))
    ):
        raise ValueError(
            "error_and_gradient requires a built-in hint with explicit points or pairs, "
            f"got {hint}."
        )
    learner = Learner(network, batch_size=256, seed=0)
    learner._schema.awaits_examples = False
    registration = Registration(name, copy.copy(hint), (0, 0), None)
    learner._register(0, registration)

    def evict_entry(_: object) -> None:
        if (live_network := network_reference()) is not None:
            live_network._exact_passes.pop(key, None)

    return learner._compiled, weakref.ref(hint, evict_entry)


def check_hint(hint: Hint, network: Network, X: ArrayLike) -> None:
    """Raise ValueError if a hint's gradient disagrees with finite differences of its error.

    Parameters
    ----------
    hint : Hint
    network : Network
        The check runs on a float64 copy.
    X : array or data frame of shape (rows, inputs)
        The training inputs, from which the hint samples its points.

    Examples
    --------
    >>> import hintfast as hf
    >>> class Small(hf.Hint):
    ...     def sample(self, n, rng, X):
    ...         return (rng.normal(size=(n, 2)),)
    ...     def error(self, g):
    ...         return (g**2).mean(), 2 * g / g.size
    >>> hf.check_hint(Small(), hf.Network([2, 4, 1]), [[0, 0], [1, 1]])
    """
    check_network(network)
    network_copy = Network(network.layers, network.activation, network.output, "float64")
    network_copy.parameters, network_copy.input_names = network.parameters, network.input_names
    rows = check_finite_matrix(X, "X", network.layers[0])
    examples = Examples(
        X if get_column_names(X) else rows, network_copy.predict(X), name="training rows"
    )
    learner = Learner(network_copy, batch_size=16, seed=0)
    learner.add(examples)
    learner._register(1, Registration(assign_hint_name(hint, ()), hint, (0, 1), None))
    if isinstance(hint, BuiltInHint):
        _check_parameter_gradient(learner, hint)
    else:
        _check_output_gradient(CustomHintAdapter(hint, learner._schema), network_copy)


def _compare_gradients(
    hint: Hint, analytic: FloatArray, numerical: FloatArray, error: float, variables: str
) -> None:
    # A difference across a non-differentiable point has an error of the order of the step size.
    # The rounding error is proportional to `error`.
    tolerance = 1e-3 * np.abs(numerical).max() + 1e-8 * abs(error) + 1e-12
    worst_index = np.abs(analytic - numerical).argmax()
    if not abs(analytic[worst_index] - numerical[worst_index]) <= tolerance:
        raise ValueError(
            f"The gradient of {type(hint).__name__} with respect to {variables} is wrong: got "
            f"{analytic[worst_index]:.6g}, but finite differences give "
            f"{numerical[worst_index]:.6g}. It must be the gradient of the mean error."
        )


def _check_parameter_gradient(learner: Learner, hint: Hint) -> None:
    """Check the gradient with respect to the parameters along four random directions."""

    def evaluate_hint(parameters: FloatArray) -> tuple[float, FloatArray]:
        learner.network.parameters = parameters
        learner._registrations[-1]._generators.clear()  # every call then samples the same batch
        return learner._compiled.compute_error_and_gradient(exact=False)

    initial = learner.network.parameters.copy()
    directions = np.random.default_rng(0).normal(size=(4, len(initial))) / len(initial) ** 0.5
    error, gradient = evaluate_hint(initial)
    differences = [
        evaluate_hint(initial + offset)[0] - evaluate_hint(initial - offset)[0]
        for offset in STEP_SIZE * directions
    ]
    numerical = np.array(differences) / (2 * STEP_SIZE)
    _compare_gradients(hint, directions @ gradient, numerical, error, "the parameters")


def _check_output_gradient(adapter: CustomHintAdapter, network: Network) -> None:
    """Check a custom hint's gradient with respect to each network output in one batch."""
    rng = np.random.default_rng(0)
    points = adapter.sample_rows(16, rng)
    predicted_outputs = network.predict(points).reshape(len(points), -1)
    # If the network satisfies the hint, the gradient is zero, so check random outputs too.
    random_outputs: FloatArray
    if network.link.gives_probabilities:
        random_outputs = rng.uniform(0.05, 0.95, predicted_outputs.shape)
    else:
        noise_scale = 1 + np.abs(predicted_outputs).max()
        random_outputs = predicted_outputs + noise_scale * rng.normal(size=predicted_outputs.shape)
    for outputs in predicted_outputs, random_outputs:
        error, analytic = adapter.compute_error(outputs.copy())
        if outputs is random_outputs and not np.isfinite(error):
            continue
        numerical = np.zeros(outputs.size)
        for i in range(outputs.size):
            offset = np.zeros_like(outputs)
            offset.flat[i] = STEP_SIZE
            upper_error, _ = adapter.compute_error(outputs + offset)
            lower_error, _ = adapter.compute_error(outputs - offset)
            numerical[i] = (upper_error - lower_error) / (2 * STEP_SIZE)
        _compare_gradients(adapter.hint, analytic.ravel(), numerical, error, "the outputs")
