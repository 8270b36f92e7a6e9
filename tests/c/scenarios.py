"""The computations of scenarios.c, through the Python package."""

import numpy as np

import hintfast as hf

DATA_NAMES = "X", "X2", "y", "fractions"


def parse_output(output):
    """Return the version, the instruction set, and the arrays by name."""
    first, *lines = map(str.split, output.splitlines())
    return *first, {name: np.array(list(map(float.fromhex, tokens))) for name, *tokens in lines}


def compute_expected(printed):
    """Return the arrays that the C program should print, given the data that it printed."""
    X, X2, y, fractions = (printed[name] for name in DATA_NAMES)
    X, X2 = X.reshape(len(y), -1), X2.reshape(len(y), -1)
    rows = [
        *run_kernels(X, y, fractions),
        *run_learners(X, X2, y, fractions),
        *run_committees(X, X2, y),
    ]
    return {name: np.ravel(values) for name, values in rows}


def run_kernels(X, y, fractions):
    for suffix, dtype in ("f32", np.float32), ("f64", np.float64):
        a, b, p = (values.astype(dtype) for values in (X.ravel()[: len(y)], y, fractions))
        for name, (error, *gradients) in {
            "examples": hf.kernels.examples(a, b),
            "log_loss": hf.kernels.log_loss(a, p),
            "oddness": hf.kernels.oddness(a, b, 1),
            "invariance": hf.kernels.invariance(a, b),
            "monotonicity": hf.kernels.monotonicity(a, b),
            "approximation": hf.kernels.approximation(a, -0.5, 0.25),
            "row_bounds": hf.kernels.approximation(a, p, p),
            "binary": hf.kernels.binary(p),
            "convexity": hf.kernels.convexity(a, b, p, concave=True),
        }.items():
            yield f"{suffix}.{name}.error", error
            yield f"{suffix}.{name}.gradients", gradients


class CustomInvariance(hf.Hint):
    def sample(self, n, rng, X):
        return tuple(np.resize(X, (2, n, X.shape[1])))

    def error(self, g, g2):
        return hf.kernels.invariance(g, g2)


class CustomSGD:
    def step(self, parameters, gradient):
        parameters -= gradient / 64


class CustomSchedule:
    def choose(self, step, errors):
        return step // 2 % len(errors) if step % 2 else 1 if errors[1] > errors[2] else 2


def estimate_error(errors):
    return sum(error * (1 if name == "examples" else 1024) for name, error in errors.items())


def run_learners(X, X2, y, fractions):
    def train(name, hints, network=(), dtype="float32", width=19, **settings):
        network = hf.Network([3, width, width, 1], *network, dtype=dtype, seed=5)
        learner = hf.Learner(network, seed=7, **settings)
        for hint in hints:
            learner.add(hint)
        before = learner.run(7).visits
        learner.replace("examples", hints[0])
        after = learner.run(53).visits
        yield f"{name}.parameters", network.parameters
        yield f"{name}.errors", list(learner.errors().values())
        yield f"{name}.visits", [before[hint] + after[hint] for hint in before]
        yield f"{name}.predict", network.predict(X)
        yield f"{name}.jacobian", network.jacobian(X)

    optimizer = hf.Adam(epsilon=1e-3)
    default_hints = [hf.Examples(X, y), hf.Oddness(), hf.Monotonicity([0], [2])]
    for name, schedule in {
        "simple": hf.SimpleRotation(),
        "weighted": hf.WeightedRotation([1, 30, 200], stochastic=True),
        "maximum": hf.MaximumError(),
        "maximum_weighted": hf.MaximumWeightedError([1, 30, 200]),
        "adaptive": hf.AdaptiveMinimization(),
    }.items():
        yield from train(name, default_hints, schedule=schedule, optimizer=optimizer)
    every_hint = [
        hf.Examples(X, y, fractions),
        hf.Invariance(
            hf.Symmetry({0: 1, 1: 0}), hf.Shift([2], (-1, 1)), hf.Scale([1, 0], (0.5, 2))
        ),
        hf.Oddness(hf.Symmetry(negate=[0]), hf.Box([-1, -2, 0], [1, 2, 3])),
        hf.Convexity(concave=[1], points="data", weight=0.5),
        hf.Monotonicity(pairs=(X, X2)),
        hf.Approximation(high=0.125),
        hf.Approximation(low=y, points=X2),
    ]
    yield from train("every_hint", every_hint, ["silu"], "float64", optimizer=hf.SGD(1e-3))
    yield from train(
        "probabilities",
        [hf.Examples(X, fractions, loss="log"), hf.Binary(), hf.Oddness()],
        ["relu", "sigmoid"],
        optimizer=hf.Adam(weight_decay=0.1, cosine_steps=100, polyak=False),
    )
    yield from train("threads", default_hints, width=130, batch_size=128, optimizer=optimizer)
    halving = hf.Invariance(lambda X, rng: X / 2, points=lambda n, rng: np.resize(X2, (n, 3)))
    custom_hints = [default_hints[0], CustomInvariance(), halving]
    yield from train(
        "callbacks", custom_hints, dtype="float64", schedule=CustomSchedule(), optimizer=CustomSGD()
    )
    for name, schedule in {
        "custom_frequencies": hf.WeightedRotation(lambda step: [20, step, step]),
        "custom_estimate": hf.AdaptiveMinimization(estimate_error),
    }.items():
        yield from train(name, default_hints, dtype="float64", schedule=schedule)


def run_committees(X, X2, y):
    labels = np.where(y > 0, 1, -1)
    names = "least_wrong", "most_wrong", "exponential", "inverse", "inverse_square"
    for name, rule in [*zip(names, names, strict=True), ("custom_rule", lambda d: 1 / (2 + d))]:
        committee = hf.Committee(5, rule, max_epochs=3, seed=9).fit(X, labels)
        weights = committee.weights.copy()
        yield f"{name}.weights", committee.weights
        yield f"{name}.outcome", [committee.converged, committee.epochs]
        yield f"{name}.votes", committee.predict(X2)
        rows = zip(X2, labels, strict=True)
        corrections = [hf.kernels.committee_correct(weights, *row, rule, 1) for row in rows]
        yield f"{name}.corrections", corrections
        yield f"{name}.corrected", weights
