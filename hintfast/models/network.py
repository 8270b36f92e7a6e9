"""The fully connected network, and its subclass for the estimators' ensembles."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hintfast._kernels.extension import ACTIVATIONS, LINKS, CompiledNetwork
from hintfast.data.names import ColumnNames, list_column_names
from hintfast.data.records import create_pickle_state, split_pickle_state
from hintfast.data.validation import (
    FloatArray,
    IndexArray,
    check_choice,
    check_finite_matrix,
    check_float_array,
    check_integer,
    resolve_seed,
)
from hintfast.migration import upgrade_state
from hintfast.models.network_options import Encoding, NetworkOptions
from hintfast.models.parameter_layout import ParameterLayout
from hintfast.objectives.links import Link, get_link
lazy from hintfast.data.reader import align_columns, read_numeric_table
lazy from hintfast.models import records


class Network:
    """A fully connected network that uses its inputs without scaling them.

    Parameters
    ----------
    layers : sequence of int
        The widths, from the inputs to the outputs.
    activation : {"tanh", "relu", "silu"}
    output : {"linear", "sigmoid", "softmax"}
    dtype : {"float32", "float64"}
    seed : int, optional
        Seeds the initial weights.
    parameters : array, optional
        Initial weights and biases, instead of random ones.

    Attributes
    ----------
    input_names : tuple or None
        The column names of the first data frame among its examples. Later frames are matched by
        name, and arrays always by index.

    Examples
    --------
    >>> import hintfast as hf
    >>> network = hf.Network([2, 1], parameters=[1, 2, 0.5])
    >>> network.predict([[1, 1], [0, 2]])
    array([3.5, 4.5], dtype=float32)
    """

    _activations: tuple[str, ...] = ("tanh", "relu", "silu")
    _options: NetworkOptions | None = None
    input_names: ColumnNames = None

    def __init__(
        self,
        layers: Iterable[int],
        activation: str = "tanh",
        output: str = "linear",
        dtype: DTypeLike = "float32",
        seed: int | None = None,
        *,
        parameters: ArrayLike | None = None,
    ) -> None:
        if not isinstance(layers, Iterable):
            raise TypeError(f"layers must list the widths, such as [8, 16, 1], not {layers!r}.")
        self._layers = tuple(check_integer(width, "Each width in layers", 1) for width in layers)
        self._activation = check_choice(activation, "activation", self._activations)
        self._output = check_choice(output, "output", LINKS)
        name: object = dtype
        with suppress(TypeError):  # NumPy would read None as float64
            name = None if dtype is None else np.dtype(dtype).name
        self._dtype = np.dtype(check_choice(name, "dtype", ("float32", "float64")))
        self._compile()
        if parameters is None:
            self._compiled.initialize_weights(resolve_seed(seed))
        else:
            self.parameters = parameters

    def _compile(self) -> None:
        self._compiled = CompiledNetwork(
            self._layers, self._activation, self._output, self._dtype.itemsize, self._options
        )
        self._lock = threading.RLock()
        self._exact_passes: dict[object, Any] = {}  # the cache of error_and_gradient

    @property
    def layers(self) -> tuple[int, ...]:
        return self._layers

    @property
    def activation(self) -> str:
        return self._activation

    @property
    def output(self) -> str:
        return self._output

    @property
    def link(self) -> Link:
        """The link function that `output` names."""
        return get_link(self.output)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def parameters(self) -> FloatArray:
        """All weights and biases in one flat array: a live view, and assignable.

        Each layer has its weights, inputs x outputs in row-major order, and then its biases.
        """
        return self._compiled.parameters

    @parameters.setter
    def parameters(self, values: ArrayLike) -> None:
        current, replacement = self._compiled.parameters, check_float_array(values, "parameters")
        if replacement.shape != current.shape:
            raise ValueError(
                f"parameters must have shape {current.shape}, not {replacement.shape}."
            )
        if not max(replacement.max(), -replacement.min()) <= np.finfo(self._dtype).max:
            raise ValueError(f"parameters must be finite in {self._dtype}: no NaN or infinity.")
        with self._acquire_exclusive_lock():
            current[:] = replacement

    def predict(self, X: ArrayLike, threads: int = 1) -> FloatArray:
        """Compute the outputs, bitwise identical for any batch size and number of threads.

        Parameters
        ----------
        X : table of shape (n, inputs)
        threads : int
            The number of threads for a large table.

        Returns
        -------
        ndarray of shape (n,) for one output, else (n, outputs)
        """
        outputs = self._compiled.compute_outputs(X, threads)
        return (
            self._validate_and_compute(self._compiled.compute_outputs, X, threads)
            if outputs is None
            else outputs
        )

    def jacobian(self, X: ArrayLike, threads: int = 1) -> FloatArray:
        """Differentiate the outputs with respect to the inputs. The arguments are `predict`'s.

        Returns
        -------
        ndarray of shape (n, outputs, inputs)
            The inputs are in the network's order, whatever the order of a frame's columns.

        Examples
        --------
        >>> import hintfast as hf
        >>> network = hf.Network([2, 1])
        >>> network.parameters = [1, 2, 0.5]
        >>> network.jacobian([[5, 7]])
        array([[[1., 2.]]], dtype=float32)
        """
        return self._validate_and_compute(self._compiled.compute_jacobian, X, threads)

    def _validate_and_compute(
        self, kernel: Callable[[object, int], FloatArray | None], X: ArrayLike, threads: int
    ) -> FloatArray:
        """Convert an `X` that `kernel` could not read directly, and call `kernel` again."""
        rows = read_numeric_table(X, "X", self._compiled.input_count)
        rows = align_columns(rows, list_column_names(X), self.input_names, "X")
        result = kernel(rows, threads)
        if result is None:
            check_finite_matrix(rows, "X")
            raise ValueError(f"X has values too large for {self._dtype}.")
        return result

    @contextmanager
    def _acquire_exclusive_lock(self) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            raise RuntimeError(
                "Another thread is training this network. Give each thread a network and a "
                "learner of its own, or use Learner(threads=...)."
            )
        try:
            yield
        finally:
            self._lock.release()

    def __getstate__(self) -> dict[str, Any]:
        internal_names = vars(Network([1, 1], seed=0))
        attributes = {
            name: value for name, value in vars(self).items() if name not in internal_names
        }
        return create_pickle_state(records.serialize_network(self), attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        record, version, attributes = split_pickle_state(upgrade_state("Network", state))
        assert record is not None
        records.restore_network(self, record, version)
        vars(self).update(attributes)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({list(self._layers)}, activation={self._activation!r}, "
            f"output={self._output!r}, dtype={self._dtype.name!r})"
        )


class ConstrainedNetwork(Network):
    """An estimator's ensemble: a network with `NetworkOptions` and every kernel activation."""

    _activations = tuple(ACTIVATIONS)

    def __init__(self, options: NetworkOptions, *args: Any, **kwargs: Any) -> None:
        self._options = self.options = options
        super().__init__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle for a worker process, with the training-only options that a record omits."""
        constructor = partial(type(self), parameters=self.parameters.copy())
        return constructor, (self.options, self.layers, self.activation, self.output, self.dtype)

    @property
    def layout(self) -> ParameterLayout:
        """The locations of the members, layers and skip connections in `parameters`."""
        return ParameterLayout(self.layers, self.options.skip_connection, self.options.members)

    @property
    def member_parameters(self) -> FloatArray:
        """A writable view of `parameters` with one row per member."""
        return self.layout.split_members(self.parameters)

    @property
    def encoding(self) -> Encoding:
        """The input encoding, which every estimator's network has."""
        assert self.options.encoding is not None
        return self.options.encoding

    def create_copy(
        self,
        parameters: FloatArray | None = None,
        layers: Iterable[int] | None = None,
        **option_changes: Any,
    ) -> ConstrainedNetwork:
        """Copy the network, with other `parameters`, `layers` or fields of `options` if given."""
        return ConstrainedNetwork(
            replace(self.options, **option_changes),
            self.layers if layers is None else layers,
            self.activation,
            self.output,
            self.dtype,
            parameters=(self.parameters if parameters is None else parameters).ravel(),
        )

    def insert_features(
        self,
        indices: IndexArray,
        columns: IndexArray,
        new_fields: Mapping[str, ArrayLike],
        compute_weights: Callable[[FloatArray], FloatArray],
        compute_rates_or_signs: Callable[[FloatArray], FloatArray],
    ) -> ConstrainedNetwork:
        """Return a copy with additional input features.

        Parameters
        ----------
        indices, columns, new_fields
            The new features, as in `Encoding.insert_features`.
        compute_weights : callable
            Maps a member's first-layer or skip-connection weights, of shape (features, width), to
            the new features' weights, which are broadcast to shape (len(indices), width).
        compute_rates_or_signs : callable
            Does the same for `options.rates` and for `options.signs`.
        """

        def insert_rows(
            values: FloatArray | None, compute_rows: Callable[[FloatArray], FloatArray]
        ) -> FloatArray:
            assert values is not None
            return self.layout.map_input_weights(
                values, lambda block: np.insert(block, indices, compute_rows(block), axis=0)
            )

        return self.create_copy(
            np.array([insert_rows(member, compute_weights) for member in self.member_parameters]),
            (self.layers[0] + len(indices), *self.layers[1:]),
            encoding=self.encoding.insert_features(indices, columns, new_fields),
            rates=insert_rows(self.options.rates, compute_rates_or_signs),
            signs=insert_rows(self.options.signs, compute_rates_or_signs),
        )

    def logits(self, X: ArrayLike, threads: int = 1) -> FloatArray:
        """Compute the outputs before the link function."""
        logits = self._compiled.compute_logits(X, threads)
        return (
            self._validate_and_compute(self._compiled.compute_logits, X, threads)
            if logits is None
            else logits
        )
