"""JAX baseline: one compiled scan over whole rotations, with both points of a pair in one batch.

The fastest memory layout depends on the architecture, so the benchmark times all of `LAYOUTS`.
These variants were no faster: an Adam state per hint, manual backpropagation, unrolling, gathering
all batches before the scan, oneDNN, and XLA's element-wise operations in its matrix library.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from bench.baselines.numpy_network import split_parameters
from bench.workloads import LEARNING_RATE, Workload

# Without a thread pool, XLA can compile the whole scan of a tiny network into one loop.
jit = partial(
    jax.jit,
    compiler_options={"xla_cpu_multi_thread_eigen": False, "xla_cpu_prefer_vector_width": 512},
)

# `transposed`: a batch has one example per column. `flat`: all parameters are in one array.
LAYOUTS = {
    "rows, flat": {"transposed": False, "flat": True},
    "columns, flat": {"transposed": True, "flat": True},
    "columns": {"transposed": True, "flat": False},
}


@jax.custom_jvp
def relu(z):
    return jnp.maximum(z, 0)


# Unlike jax.nn.relu, this computes the derivative from the output, so z need not be stored.
relu.defjvps(lambda tangent, output, z: jnp.where(output > 0, tangent, 0))

ACTIVATIONS = {"relu": relu, "tanh": jnp.tanh, "silu": jax.nn.silu}


def compute_outputs(layers, X, activation, transposed=False):
    values = X.T if transposed else X
    for layer_index, (weights, biases) in enumerate(layers):
        if layer_index:
            values = ACTIVATIONS[activation](values)
        values = weights @ values + biases[:, None] if transposed else values @ weights + biases
    return values.T if transposed else values


def make_predictor(workload: Workload):
    """Return a function that predicts the workload's rows, which are already on the device."""
    layers = split_parameters(workload.make_initial_parameters(), workload.layers)
    layers, X = jax.device_put((layers, workload.examples[0]))

    @jit
    def predict(layers, X):
        # Blocks of 500 rows keep the hidden activations in the cache.
        blocks = X.reshape(-1, 500, X.shape[1])
        return jax.lax.map(lambda x: compute_outputs(layers, x, workload.activation), blocks)

    return lambda: np.asarray(predict(layers, X)).reshape(len(X), -1)


def apply_adam_update(state, gradient):
    parameters, first_moments, second_moments, beta1_power, beta2_power = state
    beta1_power, beta2_power = 0.9 * beta1_power, 0.999 * beta2_power
    step_size = LEARNING_RATE * jnp.sqrt(1 - beta2_power) / (1 - beta1_power)
    first_moments = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first_moments, gradient)
    second_moments = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second_moments, gradient)
    parameters = jax.tree.map(
        lambda p, m, v: p - step_size * m / (jnp.sqrt(v) + 1e-8),
        parameters,
        first_moments,
        second_moments,
    )
    return parameters, first_moments, second_moments, beta1_power, beta2_power


def gather_rows(matrix, row_indices):
    return matrix.at[row_indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


class Trainer:
    def __init__(
        self, workload: Workload, rotation_count: int, *, transposed: bool, flat: bool
    ) -> None:
        self.workload, self.transposed = workload, transposed
        self.examples = jax.device_put(workload.examples)
        self.samples = workload.pregenerate_samples(rotation_count)
        layers = split_parameters(workload.make_initial_parameters(), workload.layers)
        layers = [(jnp.array(w.T if transposed else w), jnp.array(b)) for w, b in layers]
        parameters, self.unravel = ravel_pytree(layers) if flat else (layers, list)
        moments = [jax.tree.map(np.zeros_like, parameters) for _ in range(2)]
        self.state = jax.device_put((parameters, *moments, np.float32(1), np.float32(1)))
        self.compiled_scan = jit(self.scan_rotations, donate_argnums=0)

    def scan_rotations(self, state, X, y, samples):
        n = self.workload.batch_size

        def run_step(state, points, compute_residuals):
            def compute_error(parameters):
                layers = self.unravel(parameters)
                g = compute_outputs(layers, points, self.workload.activation, self.transposed)
                return jnp.mean(compute_residuals(g) ** 2)

            return apply_adam_update(state, jax.grad(compute_error)(state[0]))

        def run_rotation(state, sample):
            row_indices, increments = sample
            x, x_odd, x_low = (gather_rows(X, row_indices[hint]) for hint in range(3))
            x_high = x_low + increments[:, None] * (jnp.arange(X.shape[1]) == 0)
            state = run_step(state, x, lambda g: g - gather_rows(y, row_indices[0]))
            state = run_step(state, jnp.concat([x_odd, -x_odd]), lambda g: g[:n] + g[n:])
            state = run_step(state, jnp.concat([x_low, x_high]), lambda g: relu(g[:n] - g[n:]))
            return state, None

        return jax.lax.scan(run_rotation, state, samples)[0]

    def run_rotations(self) -> None:
        state = self.compiled_scan(self.state, *self.examples, next(self.samples))
        self.state = jax.block_until_ready(state)

    def get_parameters(self) -> np.ndarray:
        layers = jax.device_get(self.unravel(self.state[0]))
        blocks = [np.vstack([w.T if self.transposed else w, b]) for w, b in layers]
        return np.concat(blocks, axis=None)
