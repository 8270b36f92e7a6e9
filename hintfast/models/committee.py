"""Alder's committees: majority votes of threshold units."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hintfast.data.names import ColumnNames, list_column_names
from hintfast.data.records import create_pickle_state, split_pickle_state
from hintfast.data.validation import check_integer
from hintfast.models import committee_kernels
lazy from hintfast.data.reader import align_columns, read_numeric_table
lazy from hintfast.models import records

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_DEFAULTS = committee_kernels.DEFAULT_SETTINGS
_PARAMETER_NAMES = "members", "rule", "learning_rate", "max_epochs", "shuffle", "seed"
_MAX_PARITY_BITS = 22
_MAX_ROWS_AT_FULL_RATE = 500


class Committee:
    """A majority vote of threshold units, trained by correcting the members that vote wrongly.

    With ``x̂ = (x, 1)``, member ``i`` votes +1 if ``weights[i] · x̂ > 0``, and else −1. Nothing
    changes while the majority is right. Otherwise each wrong member moves by
    ``learning_rate · label · φ · x̂``, where the rule gives φ from ``d = |weights[i] · x̂|``.

    Parameters
    ----------
    members : int, default 3
        An odd number of threshold units.
    rule : str or callable, default "inverse_square"
        ``"least_wrong"`` and ``"most_wrong"`` move only the wrong member with the smallest or
        the largest d, the first on a tie. ``"exponential"`` is exp(−d), ``"inverse"`` is
        1 / (1 + d) and ``"inverse_square"`` is 1 / (1 + d)². A callable takes d and returns φ,
        which must be finite and not negative.
    learning_rate : float, default 1.0
        The step size at φ = 1.
    max_epochs : int, default 5000
        The maximum number of passes over the rows.
    shuffle : bool, default True
        Whether each epoch takes the rows in a new order.
    seed : int, optional
        Seeds the initial weights and the row orders.

    Attributes
    ----------
    weights : ndarray of shape (members, inputs + 1), or None before `fit`
        One row for each member, with the bias last.
    converged : bool
        Whether an epoch passed without an error. If not, `weights` are the best checkpoint of
        `fit`, and make no more training errors than its final weights.
    epochs : int
        The number of epochs that `fit` ran, including the one without an error.
    columns : tuple or None
        The column names, if `fit` was given a data frame. `predict` matches frames by them.

    Examples
    --------
    >>> import hintfast as hf
    >>> X, y = hf.parity(2)
    >>> committee = hf.Committee(members=3, seed=0).fit(X, y)
    >>> committee.converged
    True
    >>> committee.predict(X)
    array([ 1, -1, -1,  1])
    """

    def __init__(
        self,
        members: int = _DEFAULTS["members"],
        rule: str | Callable[[float], float] = _DEFAULTS["rule"],
        learning_rate: float = _DEFAULTS["learning_rate"],
        max_epochs: int = _DEFAULTS["max_epochs"],
        shuffle: bool = _DEFAULTS["shuffle"],
        seed: int | None = None,
    ) -> None:
        self.members = members
        self.rule = rule
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.shuffle = shuffle
        self.seed = seed
        self.weights: NDArray[np.float64] | None = None
        self.converged = False
        self.epochs = 0
        self.columns: ColumnNames = None
        committee_kernels.check_settings(self)

    def __repr__(self) -> str:
        settings = (f"{name}={getattr(self, name)!r}" for name in _PARAMETER_NAMES)
        return f"{type(self).__name__}({', '.join(settings)})"

    def __getstate__(self) -> dict[str, Any]:
        if self.weights is None:
            return vars(self).copy()
        record = records.serialize_committee_state(self)
        attributes = {name: value for name, value in vars(self).items() if name not in record}
        return create_pickle_state(record, attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        record, _, attributes = split_pickle_state(state)
        vars(self).update(attributes)
        if record is not None:
            records.restore_committee_state(self, record)

    def fit(self, X: ArrayLike, y: ArrayLike, initial_weights: ArrayLike | None = None) -> Self:
        """Train until an epoch passes without an error, or for `max_epochs`.

        A fit that raises or is interrupted leaves the committee unchanged.

        Parameters
        ----------
        X : array_like, shape (rows, inputs)
            Finite numbers, used without scaling. Their magnitude should be about 1.
        y : array_like, shape (rows,)
            Labels, −1 or +1.
        initial_weights : array_like, shape (members, inputs + 1), optional
            Initial weights, instead of standard normal ones. They are copied.

        Returns
        -------
        Committee
            This committee.

        Examples
        --------
        >>> import hintfast as hf
        >>> hf.Committee(members=1, max_epochs=50, seed=0).fit(*hf.parity(2)).converged
        False
        """
        rows = X if list_column_names(X) is None else read_numeric_table(X, "X")
        self.weights, self.converged, self.epochs = committee_kernels.fit_weights(
            self, rows, y, initial_weights
        )
        self.columns = list_column_names(X)
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        """Compute the majority vote for each row.

        Parameters
        ----------
        X : array_like, shape (rows, inputs)

        Returns
        -------
        ndarray of int64, shape (rows,)
            −1 or +1. A row gets the same vote alone, in a batch and in training.

        Examples
        --------
        >>> import hintfast as hf
        >>> hf.Committee(seed=0).fit(*hf.parity(2)).predict([[1, -1]])
        array([-1])
        """
        weights = self._get_fitted_weights()
        rows = align_columns(read_numeric_table(X, "X"), list_column_names(X), self.columns, "X")
        return committee_kernels.predict_votes(weights, rows)

    def _get_fitted_weights(self) -> NDArray[np.float64]:
        if self.weights is None:
            raise ValueError("This committee has no weights yet. Call fit(X, y) first.")
        return self.weights


def fit_averaged_committee(
    X: NDArray[np.float64],
    y: ArrayLike,
    *,
    sample_weight: NDArray[np.float64] | None = None,
    signs: ArrayLike | None = None,
    members: int = 31,
    rule: str | Callable[[float], float] = "inverse_square",
    learning_rate: float = 2.0,
    weight_scale: float = 50.0,
    bias_range: float = 30.0,
    epochs: int = 100,
    seed: int | None = None,
) -> Committee:
    """Train a committee for noisy data, given standardized X and labels ±1.

    The result is the mean of the weights after each epoch. `converged` stays false, because that
    mean need not classify every row correctly. With n = inputs + 1:

    - The rate is ``learning_rate / n``, since a step changes its row's score by about n. Above 500
      rows it also decreases as 1 / rows, or the extra steps would make the members alike.
    - Initial weights are normal with standard deviation ``weight_scale / n**2``. With few inputs,
      a nonlinear boundary needs diverse members; with many, that diversity would remain as noise.
    - Initial biases are offset evenly over ``±bias_range / sqrt(n)``. Otherwise the members become
      nearly identical on noisy labels, and the boundary is linear.

    `sample_weight` scales each row's steps. Only ratios matter, and weight 0 omits the row.
    `signs` has one entry for each column: +1 makes the vote non-decreasing in that column, −1
    non-increasing, and 0 leaves it unconstrained.
    """
    if sample_weight is not None and 0 < sample_weight.max(initial=0) < np.inf:
        sample_weight = sample_weight / sample_weight.max()
        sample_weight /= sample_weight[sample_weight > 0].mean()
    n = X.shape[1] + 1
    row_count = len(X) if sample_weight is None else int(np.count_nonzero(sample_weight))
    rate = learning_rate / n / max(1, row_count / _MAX_ROWS_AT_FULL_RATE)
    committee = Committee(members, rule, rate, epochs, seed=seed)
    committee.weights, committee.converged, committee.epochs = committee_kernels.fit_weights(
        committee,
        X,
        y,
        sample_weight=sample_weight,
        signs=signs,
        weight_scale=weight_scale / n**2,
        bias_range=bias_range / n**0.5,
        average=True,
    )
    return committee


def parity(n: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Make the n-bit parity problem, of which XOR is the case n = 2.

    Parameters
    ----------
    n : int
        The number of bits, from 1 to 22.

    Returns
    -------
    X : ndarray of float64, shape (2**n, n)
        All rows of ±1, in counting order.
    y : ndarray of int64, shape (2**n,)
        +1 where a row's count of +1s is even, else −1.

    Examples
    --------
    >>> import hintfast as hf
    >>> X, y = hf.parity(2)
    >>> X.tolist()
    [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]]
    >>> y.tolist()
    [1, -1, -1, 1]
    """
    n = check_integer(n, "The number of bits", 1)
    if n > _MAX_PARITY_BITS:
        raise ValueError(
            f"parity takes 1 to {_MAX_PARITY_BITS} bits, not {n}: its 2**n rows must fit in "
            "memory. For more bits, draw a sample of rows yourself."
        )
    counts = np.arange(2**n, dtype=">u4")
    bits = np.unpackbits(counts.view(np.uint8).reshape(-1, 4), axis=1)[:, 32 - n :]
    return np.where(bits, 1.0, -1.0), np.where(np.bitwise_count(counts) % 2, -1, 1)
