"""The order of the weights and biases in a network's flat parameter vector."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ParameterLayout:
    """Locates the blocks of a parameter vector, in the order that the kernels read them.

    The members are consecutive. A member has one row-major block of shape (fan_in + 1, width) per
    layer, whose last row holds the biases, and then the skip connection's block of shape
    (features, outputs), if it has one.

    An argument named `values` has one entry per parameter of a member on its last axis: weights,
    learning-rate factors, signs or a mask. The `get_` and `split_` methods return writable views,
    and keep any leading axes.

    Attributes
    ----------
    widths : tuple of int
        The numbers of features, of each layer's hidden units, and of outputs.
    has_skip_connection : bool
    member_count : int

    Examples
    --------
    >>> layout = ParameterLayout((2, 3, 1), has_skip_connection=True)
    >>> layout.get_skip_weights(np.arange(layout.member_size)).tolist()
    [[13], [14]]
    """

    widths: tuple[int, ...]
    has_skip_connection: bool = False
    member_count: int = 1

    @property
    def block_shapes(self) -> list[tuple[int, int]]:
        """The shape of each layer, then of the skip connection, which has 0 rows if absent."""
        layer_shapes = [(fan_in + 1, width) for fan_in, width in pairwise(self.widths)]
        return [*layer_shapes, (self.widths[0] * self.has_skip_connection, self.widths[-1])]

    @property
    def member_size(self) -> int:
        """The number of one member's parameters."""
        return sum(row_count * width for row_count, width in self.block_shapes)

    @property
    def parameter_count(self) -> int:
        """The number of all members' parameters."""
        return self.member_count * self.member_size

    def split_members[T: np.generic](self, parameters: NDArray[T]) -> NDArray[T]:
        """Return the whole parameter vector with shape (member_count, member_size)."""
        return parameters.reshape(self.member_count, self.member_size)

    def split_blocks[T: np.generic](self, values: NDArray[T]) -> list[NDArray[T]]:
        """Return one matrix per entry of `block_shapes`. `join_blocks` is the inverse."""
        blocks, start = [], 0
        for row_count, width in self.block_shapes:
            block = values[..., start : start + row_count * width]
            blocks.append(block.reshape(*values.shape[:-1], row_count, width))
            start += row_count * width
        return blocks

    @staticmethod
    def join_blocks[T: np.generic](blocks: list[NDArray[T]]) -> NDArray[T]:
        """Concatenate one member's blocks, or several members' vectors, into a new vector."""
        return np.concatenate(blocks, axis=None)

    def get_layers[T: np.generic](self, values: NDArray[T]) -> list[NDArray[T]]:
        """Return each layer's matrix of shape (fan_in + 1, width), with the biases last."""
        return self.split_blocks(values)[:-1]

    def get_skip_weights[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """Return the skip connection's matrix of shape (features, outputs)."""
        return self.split_blocks(values)[-1]

    def get_input_weights[T: np.generic](self, values: NDArray[T]) -> tuple[NDArray[T], NDArray[T]]:
        """Return the first layer's and the skip connection's weights, one row per feature."""
        first_layer, *_, skip_weights = self.split_blocks(values)
        return first_layer[..., :-1, :], skip_weights

    def get_output_biases[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """Return the output layer's biases."""
        return self.get_layers(values)[-1][..., -1, :]

    def scale_logits(self, values: NDArray[np.floating], factor: float) -> None:
        """Multiply the output layer and the skip connection by `factor`, in place."""
        for block in self.split_blocks(values)[-2:]:
            block *= factor

    def map_input_weights[T: np.generic](
        self, values: NDArray[T], function: Callable[[NDArray[T]], NDArray[T]]
    ) -> NDArray[T]:
        """Return one member's vector with `function` applied to both `get_input_weights`.

        `function` may insert or delete rows, which gives the vector for other features.
        """
        first_layer, *later_layers, skip_weights = self.split_blocks(values)
        blocks = [function(first_layer[:-1]), first_layer[-1], *later_layers]
        if self.has_skip_connection:
            blocks.append(function(skip_weights))
        return self.join_blocks(blocks)

    def truncate_member[T: np.generic](
        self, values: NDArray[T], layer_count: int
    ) -> tuple[tuple[int, ...], NDArray[T]]:
        """Keep one member's first `layer_count` layers, and append an identity output layer.

        Returns
        -------
        widths, parameters
            Of a network without a skip connection, whose logits are the last kept layer's
            activations.
        """
        width = self.widths[layer_count]
        identity = np.eye(width + 1, width, dtype=values.dtype)
        blocks = [*self.get_layers(values)[:layer_count], identity]
        return (*self.widths[: layer_count + 1], width), self.join_blocks(blocks)
