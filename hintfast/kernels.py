"""The compiled error formulas and the committee correction rule, for use with any model.

Each error function takes float32 or float64 arrays of outputs, all of one shape. It returns the
mean error, followed by the gradient of that mean with respect to each array of outputs.
"""

from numpy.typing import ArrayLike

from hintfast._kernels.extension import OBJECTIVE_KINDS as _KINDS
from hintfast._kernels.extension import compute_objective
from hintfast.data.validation import FloatArray, check_float_array
from hintfast.models.committee_kernels import committee_correct

__all__ = [
    "approximation",
    "binary",
    "committee_correct",
    "convexity",
    "examples",
    "invariance",
    "log_loss",
    "monotonicity",
    "oddness",
]


def examples(g: ArrayLike, y: ArrayLike) -> tuple[float, FloatArray]:
    """Compute the mean of (g - y)**2, and its gradient with respect to g.

    Parameters
    ----------
    g, y : array_like
        The outputs and their targets.

    Returns
    -------
    error : float
    dg : ndarray

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.kernels.examples([1.0, 2.0], [1.0, 0.0])
    (2.0, array([0., 2.]))
    """
    return compute_objective(_KINDS["squared"], [g], [y], check_float_array)


def log_loss(z: ArrayLike, y: ArrayLike) -> tuple[float, FloatArray]:
    """Compute the mean cross-entropy of sigmoid(z) against y, and its gradient with respect to z.

    Parameters
    ----------
    z, y : array_like
        The logits, and targets in [0, 1].

    Returns
    -------
    error : float
    dz : ndarray

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.kernels.log_loss([0.0, 0.0], [1.0, 0.0])
    (0.693..., array([-0.25,  0.25]))
    """
    return compute_objective(_KINDS["log"], [z], [y], check_float_array)


def oddness(g: ArrayLike, g2: ArrayLike, total: float = 0) -> tuple[float, FloatArray, FloatArray]:
    """Compute the mean of (g + g2 - total)**2, and its gradients.

    Parameters
    ----------
    g, g2 : array_like
        The outputs at x and at its reflection, such as -x.
    total : float
        The expected value of g + g2: 0, or 1 for probabilities.

    Returns
    -------
    error : float
    dg, dg2 : ndarray

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.kernels.oddness([1.0, 2.0], [-1.0, 0.0])
    (2.0, array([0., 2.]), array([0., 2.]))
    """
    return compute_objective(_KINDS["oddness"], [g, g2], [float(total)], check_float_array)


def invariance(g: ArrayLike, g2: ArrayLike) -> tuple[float, FloatArray, FloatArray]:
    """Compute the mean of (g - g2)**2, and its gradients.

    Parameters
    ----------
    g, g2 : array_like
        The outputs at points where they should be equal.

    Returns
    -------
    error : float
    dg, dg2 : ndarray

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.kernels.invariance([3.0], [1.0])
    (4.0, array([4.]), array([-4.]))
    """
    return compute_objective(_KINDS["invariance"], [g, g2], [], check_float_array)


def monotonicity(g: ArrayLike, g2: ArrayLike) -> tuple[float, FloatArray, FloatArray]:
    """Compute the mean of max(g - g2, 0)**2, and its gradients.

    Parameters
    ----------
    g, g2 : array_like
        The outputs at points where g <= g2 should hold.

    Returns
    -------
    error : float
    dg, dg2 : ndarray

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.kernels.monotonicity([3.0], [1.0])
    (4.0, array([4.]), array([-4.]))
    """
    return compute_objective(_KINDS["monotonicity"], [g, g2], [], check_float_array)


def approximation(g: ArrayLike, low: ArrayLike, high: ArrayLike) -> tuple[float, FloatArray]:
    """Compute the mean squared distance from g to [low, high], and its gradient.

    Parameters
    ----------
    g : array_like
    low, high : number or array_like
        Either bound may be infinite.

    Returns
    -------
    error : float
    dg : ndarray

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.kernels.approximation([-1.0, 0.5], 0, 1)
    (0.5, array([-1.,  0.]))
    """
    return compute_objective(_KINDS["approximation"], [g], [low, high], check_float_array)


def binary(g: ArrayLike) -> tuple[float, FloatArray]:
    """Compute the mean of g (1 - g), and its gradient.

    Parameters
    ----------
    g : array_like
        Outputs in [0, 1].

    Returns
    -------
    error : float
    dg : ndarray

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.kernels.binary([0.25])
    (0.1875, array([0.5]))
    """
    return compute_objective(_KINDS["binary"], [g], [], check_float_array)


def convexity(
    left: ArrayLike, middle: ArrayLike, right: ArrayLike, concave: bool = False
) -> tuple[float, FloatArray, FloatArray, FloatArray]:
    """Compute the mean of max(middle - (left + right) / 2, 0)**2, and its gradients.

    Parameters
    ----------
    left, middle, right : array_like
        The outputs at three evenly spaced points of a line.
    concave : bool
        Penalize a midpoint below the chord instead of above it.

    Returns
    -------
    error : float
    dleft, dmiddle, dright : ndarray

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.kernels.convexity([0.0], [1.0], [0.0])
    (1.0, array([-1.]), array([2.]), array([-1.]))
    """
    return compute_objective(
        _KINDS["convexity"], [left, middle, right], [-1.0 if concave else 1.0], check_float_array
    )
