"""Optimizer settings. A learner keeps a separate optimizer state for each hint."""

from dataclasses import KW_ONLY, asdict, dataclass
from typing import Protocol

from hintfast._kernels.extension import DEFAULT_OPTIMIZER, OPTIMIZER_METHODS, check_optimizer
from hintfast.data.validation import FloatArray, check_bool, check_integer, check_real


class CustomOptimizer(Protocol):
    """The interface of a custom optimizer, whose `step` updates `parameters` in place."""

    def step(self, parameters: FloatArray, gradient: FloatArray, /) -> object: ...


@dataclass(frozen=True)
class BuiltInOptimizer:
    """The base class of the compiled optimizers, which validates their fields."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name == "cosine_steps":
                check_integer(value, name, bits=62)
            elif name == "polyak":
                check_bool(value, name)
            else:
                check_real(value, name)
        check_optimizer(get_kernel_settings(self))


@dataclass(frozen=True)
class SGD(BuiltInOptimizer):
    """Stochastic gradient descent with momentum.

    A step computes ``v = momentum * v + gradient``, then ``parameters -= learning_rate * v``.

    Parameters
    ----------
    learning_rate : float
    momentum : float
    cosine_steps : int
        If not 0, the learning rate decays to zero by cosine annealing over this many steps of the
        learner. A run that would exceed `cosine_steps` raises ValueError.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.SGD(0.01, momentum=0.9).momentum
    0.9
    """

    learning_rate: float
    momentum: float = 0.0
    _: KW_ONLY
    cosine_steps: int = 0


@dataclass(frozen=True)
class Adam(BuiltInOptimizer):
    """Adam (Kingma and Ba, 2015), with decoupled weight decay.

    Parameters
    ----------
    learning_rate : float
    weight_decay : float
        Each step on `Examples` multiplies all parameters by ``1 - learning_rate * weight_decay``.
    momentum, second_momentum, epsilon : float
        The paper's beta 1, beta 2 and epsilon.
    polyak : bool
        On hints other than `Examples`, limit the step to the Polyak step size, at which the
        linearized error is zero. Otherwise an arbitrarily small violation changes every weight by
        the full learning rate.
    cosine_steps : int
        If not 0, the learning rate decays to zero by cosine annealing over this many steps of the
        learner. A run that would exceed `cosine_steps` raises ValueError.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Adam(weight_decay=0.02).learning_rate
    0.001
    """

    learning_rate: float = DEFAULT_OPTIMIZER["learning_rate"]
    weight_decay: float = 0.0
    _: KW_ONLY
    momentum: float = DEFAULT_OPTIMIZER["momentum"]
    second_momentum: float = DEFAULT_OPTIMIZER["second_momentum"]
    epsilon: float = DEFAULT_OPTIMIZER["epsilon"]
    polyak: bool = bool(DEFAULT_OPTIMIZER["polyak"])
    cosine_steps: int = 0


def get_kernel_settings(optimizer: object) -> dict[str, float]:
    """Convert a built-in or custom optimizer to the fields of the kernel's settings struct."""
    if hasattr(optimizer, "step") and not isinstance(optimizer, type):
        return DEFAULT_OPTIMIZER | {"method": OPTIMIZER_METHODS["custom"]}
    if isinstance(optimizer, SGD | Adam):
        method = OPTIMIZER_METHODS["sgd" if isinstance(optimizer, SGD) else "adam"]
        return DEFAULT_OPTIMIZER | vars(optimizer) | {"method": method}
    raise TypeError(
        "optimizer must be SGD(...), Adam(...) or an object with step(parameters, gradient), "
        f"got {optimizer!r}."
    )
