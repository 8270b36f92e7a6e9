# cython: cdivision=True
"""Optimizer settings, the optimizer state of one hint, and the arguments of a parameter update."""

from libc.math cimport INFINITY, M_PI, cos, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from hintfast._kernels.network.network cimport Network
from hintfast._kernels.runtime.status cimport Status, make_invalid, make_success
from hintfast._kernels.simd.primitives cimport ADAM, CUSTOM_OPTIMIZER, SGD, UpdateArgs


cdef struct Optimizer:
    int method  # SGD, ADAM or CUSTOM_OPTIMIZER
    double learning_rate
    double momentum, second_momentum  # Adam's beta1 and beta2
    double epsilon, weight_decay
    bint polyak  # cap Adam's steps on hints other than losses by Polyak's step size
    int64_t cosine_steps  # the length of the cosine decay to a learning rate of 0; 0 disables it


cdef struct OptimizerState:
    void *first_moment
    void *second_moment
    double beta1_power, beta2_power  # beta ** update_count, for Adam's bias correction


cdef inline Optimizer make_default_optimizer() noexcept nogil:
    return Optimizer(
        method=ADAM, learning_rate=1e-3, momentum=0.9, second_momentum=0.999, epsilon=1e-8,
        weight_decay=0, polyak=True, cosine_steps=0,
    )


cdef inline Status check_optimizer_settings(const Optimizer *optimizer) noexcept nogil:
    if optimizer.method not in (SGD, ADAM, CUSTOM_OPTIMIZER):
        return make_invalid("the optimizer kind is unknown")
    if not 0 < optimizer.learning_rate < INFINITY:
        return make_invalid("learning_rate must be positive and finite")
    if not 0 <= optimizer.momentum < 1:
        return make_invalid("momentum must be at least 0 and below 1")
    if not 0 <= optimizer.second_momentum < 1:
        return make_invalid("second_momentum must be at least 0 and below 1")
    if not 1e-30 <= optimizer.epsilon < INFINITY:
        return make_invalid("epsilon must be finite and at least 1e-30")
    if not 0 <= optimizer.weight_decay < INFINITY:
        return make_invalid("weight_decay must be finite and not negative")
    if optimizer.cosine_steps < 0:
        return make_invalid("cosine_steps must not be negative")
    return make_success()


cdef inline void reset_optimizer_state(
    OptimizerState *state, const Network *network
) noexcept nogil:
    memset(state.first_moment, 0, network.parameter_count * network.simd.element_size)
    memset(state.second_moment, 0, network.parameter_count * network.simd.element_size)
    state.beta1_power = state.beta2_power = 1


cdef inline double compute_cosine_factor(const Optimizer *optimizer, int64_t step) noexcept nogil:
    if not optimizer.cosine_steps:
        return 1
    return 0.5 + 0.5 * cos(M_PI * step / optimizer.cosine_steps)


cdef inline double compute_polyak_factor(
    const Optimizer *optimizer, double error, double gradient_l1_norm
) noexcept nogil:
    """Adam changes every parameter by about the learning rate, however small the error. A hint's
    minimum error is 0, so scale down a step whose first-order decrease would exceed the error."""
    cdef double predicted_decrease = optimizer.learning_rate * gradient_l1_norm
    return error / predicted_decrease if predicted_decrease > error > 0 else 1


cdef inline UpdateArgs prepare_update(
    const Optimizer *optimizer, OptimizerState *state, const Network *network,
    const void *gradient, int64_t step, double hint_weight, bint apply_weight_decay,
) noexcept nogil:
    """hint_weight scales the learning rate, because Adam is invariant to the gradient's scale."""
    cdef double learning_rate = hint_weight, bias_correction = 1
    if optimizer.method != CUSTOM_OPTIMIZER:
        learning_rate *= optimizer.learning_rate
    learning_rate *= compute_cosine_factor(optimizer, step)
    cdef double weight_decay = learning_rate * optimizer.weight_decay if apply_weight_decay else 0
    if optimizer.method == ADAM:
        state.beta1_power *= optimizer.momentum
        state.beta2_power *= optimizer.second_momentum
        bias_correction = sqrt(1 - state.beta2_power)
        learning_rate *= bias_correction / (1 - state.beta1_power)
    return UpdateArgs(
        method=optimizer.method, parameters=network.parameters, first_moment=state.first_moment,
        second_moment=state.second_moment, gradient=gradient, rate_scales=network.rate_scales,
        sign_constraints=network.sign_constraints, learning_rate=learning_rate,
        weight_decay=weight_decay, beta1=optimizer.momentum, beta2=optimizer.second_momentum,
        epsilon=optimizer.epsilon * bias_correction,
    )
