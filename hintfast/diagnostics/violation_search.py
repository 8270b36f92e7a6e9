"""Random sampling of a hint's examples, followed by a search for larger violations."""

from dataclasses import dataclass

import numpy as np

from hintfast.data.validation import FloatArray, IndexArray
from hintfast.diagnostics.hint_evaluator import HintEvaluator

MIN_BATCH_SIZE, MAX_BATCH_SIZE = 256, 10_000
MAX_BATCH_CELLS = 1 << 21
ELITE_SIZE = 48
GENERATION_COUNT = 10
BISECTION_COUNT = 14


@dataclass(frozen=True, eq=False)
class Population:
    """Scored examples, in the parametrization of `HintEvaluator.create_examples`."""

    base_points: FloatArray
    choices: IndexArray
    amounts: FloatArray
    scores: FloatArray


def search_violations(evaluator: HintEvaluator, sample_count: int) -> tuple[int, int]:
    """Sample and search, and return the numbers of violating and of valid sampled examples.

    Each batch is processed independently, so time is linear in `sample_count` and memory is
    bounded. The evaluator keeps the worst examples.
    """
    spec, domain = evaluator.spec, evaluator.domain
    batch_size = min(MAX_BATCH_SIZE, max(MIN_BATCH_SIZE, MAX_BATCH_CELLS // domain.rows.shape[1]))
    has_explicit_rows = spec.source in ("rows", "data") and spec.error is None
    if has_explicit_rows:
        row_indices = evaluator.rng.permutation(len(domain.rows))
        if spec.source == "data":
            row_indices = row_indices[: 2 * sample_count]
        if _has_several_examples_per_point(evaluator):
            row_indices = np.resize(row_indices, max(sample_count, len(row_indices)))
        sample_count = len(row_indices)
    violation_count = valid_count = 0
    for start in range(0, sample_count, batch_size):
        example_count = min(batch_size, sample_count - start)
        if spec.error is not None:
            scores = _sample_custom_hint(evaluator, example_count)
        elif has_explicit_rows:
            scores = _search_rows(evaluator, row_indices[start : start + example_count])
        else:
            scores = _search_domain(evaluator, example_count)
        violation_count += int((scores > 0).sum())
        valid_count += int((scores > -np.inf).sum())
    return violation_count, valid_count


def _has_several_examples_per_point(evaluator: HintEvaluator) -> bool:
    return evaluator.choice_count > 0 and not evaluator.hint._has_one_example_per_point


def _select_elite(*populations: Population) -> Population:
    """Select the `ELITE_SIZE` examples with the highest scores."""
    scores = np.concatenate([population.scores for population in populations])
    indices = np.argpartition(-scores, min(ELITE_SIZE, len(scores)) - 1)[:ELITE_SIZE]
    fields = zip(*(vars(population).values() for population in populations), strict=True)
    return Population(*(np.concatenate(arrays)[indices] for arrays in fields))


def _sample_population(
    evaluator: HintEvaluator,
    base_points: FloatArray,
    choice: int | None = None,
    row_indices: IndexArray | None = None,
) -> Population:
    """Score one example for each base point, with a random amount and, by default, choice."""
    choices = evaluator.rng.integers(max(evaluator.choice_count, 1), size=len(base_points))
    if choice is not None:
        choices[:] = choice
    amounts = evaluator.rng.random(len(base_points))
    points = evaluator.create_examples(base_points, choices, amounts)
    return Population(base_points, choices, amounts, evaluator.score_examples(points, row_indices))


def _sample_custom_hint(evaluator: HintEvaluator, example_count: int) -> FloatArray:
    """Score two samples. A search is impossible, since only the hint can create its examples."""
    spec = evaluator.spec
    assert spec.draw is not None
    batches = (spec.draw(example_count, evaluator.rng) for _ in range(2))
    shape = spec.points_per_example, example_count, -1
    return np.concatenate([evaluator.score_examples(rows.reshape(shape)) for rows in batches])


def _search_rows(evaluator: HintEvaluator, row_indices: IndexArray) -> FloatArray:
    """Search the examples at the hint's explicit rows, and return the random sample's scores."""
    base_points = evaluator.domain.rows[row_indices].astype(np.float64)
    if (paired_points := evaluator.spec.paired_points) is not None:
        return evaluator.score_examples(np.stack([base_points, paired_points[row_indices]]))
    sample = _sample_population(evaluator, base_points, row_indices=row_indices)
    if _has_several_examples_per_point(evaluator):
        elites = (
            _select_elite(_sample_population(evaluator, base_points, choice))
            for choice in range(evaluator.choice_count)
        )
        _run_evolutionary_search(evaluator, _select_elite(sample, *elites), len(row_indices))
    return sample.scores


def _search_domain(evaluator: HintEvaluator, example_count: int) -> FloatArray:
    """Search a continuous domain, and return the random sample's scores."""
    domain = evaluator.domain
    sample = _sample_population(evaluator, domain.sample_typical(example_count))
    elite = _select_elite(sample)
    # Each column or transform gets all these points, so its detection rate does not depend on
    # how many others the hint has.
    base_points = np.concatenate(
        [domain.sample_uniform(example_count), domain.sample_typical(example_count // 2 + 1)]
    )
    uses_bisection = evaluator.difference_order > 0 and evaluator.spec.source != "user"
    for choice in range(max(evaluator.choice_count, 1)):
        if uses_bisection:
            _bisect_intervals(evaluator, base_points, choice)
        # In a discrete column few intervals have a valid midpoint, so triples are also sampled.
        if not uses_bisection or evaluator.difference_order == 2:
            population = _sample_population(evaluator, base_points, choice)
            elite = _select_elite(elite, _select_elite(population))
    if evaluator.choice_count or domain.is_free.any():
        _run_evolutionary_search(evaluator, elite, example_count)
    return sample.scores


def _run_evolutionary_search(
    evaluator: HintEvaluator, elite: Population, example_count: int
) -> None:
    """Maximize the score by mutation and selection, also from examples that satisfy the hint."""
    rng, domain = evaluator.rng, evaluator.domain
    population_size = max(example_count // GENERATION_COUNT, ELITE_SIZE)
    mutation_rate = min(0.5, 2 / max(domain.is_free.sum(), 1))
    for _ in range(GENERATION_COUNT):
        parents = rng.integers(len(elite.scores), size=population_size)
        base_points = domain.mutate_points(elite.base_points[parents], 2 * mutation_rate)
        base_points[::3] = domain.resample_cells(base_points[::3], mutation_rate)
        amounts = (elite.amounts[parents] + rng.uniform(-1, 1, population_size) ** 5).clip(0, 1)
        choices = elite.choices[parents]
        scores = evaluator.score_examples(evaluator.create_examples(base_points, choices, amounts))
        elite = _select_elite(elite, Population(base_points, choices, amounts, scores))


def _bisect_intervals(evaluator: HintEvaluator, base_points: FloatArray, choice: int) -> None:
    """Find jumps and kinks along a column, including those that a trend masks in long steps.

    Each base point is the center of an interval of two pairs, or of three overlapping triples. A
    discontinuity makes their finite differences unequal, and unlike curvature its effect does not
    vanish as the interval shrinks. Each iteration keeps the intervals with the most unequal
    differences, and subdivides the part of each with the smallest difference.
    """
    domain, order = evaluator.domain, evaluator.difference_order
    column, sign = evaluator.signed_columns[choice]
    points = _create_intervals(evaluator, base_points, column, sign)
    outputs, kept_count = evaluator.predict_outputs(points), points.shape[1] // 8
    for _ in range(BISECTION_COUNT):
        steps = np.abs(np.diff(points[:, :, column], axis=0))
        for start in range(order + 1):
            first_steps, last_steps = steps[start], steps[start + order - 1]
            is_valid = np.abs(first_steps - last_steps) < 1e-3 * first_steps  # equal and not 0
            part = slice(start, start + order + 1)
            evaluator.record_examples(points[part, is_valid], outputs[part, is_valid])
        active = np.flatnonzero(steps.all(axis=0))
        if not len(active):
            return
        min_steps = steps[:, active].min(axis=0)
        relative_steps = (steps[:, active] / min_steps)[..., np.newaxis]
        selected_outputs = outputs[:, active][..., evaluator.output_indices]
        differences = np.diff(selected_outputs, axis=0) / relative_steps
        if order == 2:
            widths = relative_steps[1:] + relative_steps[:-1]
            differences = sign * np.diff(differences, axis=0) / widths
        ranges = np.ptp(differences, axis=0) / evaluator.tolerance.clip(1e-100)
        max_ranges = ranges.max(axis=1)
        # For a smooth function the range is proportional to step ** (order + 1).
        priorities = np.log(max_ranges + 1e-100) - (order + 1) * np.log(min_steps / steps.max())
        kept = np.lexsort([-priorities, max_ranges < 0.25])[: max(kept_count, ELITE_SIZE)]
        starts = differences[:, kept, ranges[kept].argmax(axis=1)].argmin(axis=0)
        # The points of the selected part go to the even indices; the odd ones become midpoints.
        selection = starts + np.arange(len(points))[:, np.newaxis] // 2, active[kept]
        points, outputs, kept_count = points[selection], outputs[selection], kept_count * 2 // 3
        ends = points[::2, :, column]
        points[1::2, :, column] = domain.step_values(ends[:-1], column, np.diff(ends, axis=0) / 2)
        outputs[1::2] = evaluator.predict_outputs(points[1::2])


def _create_intervals(
    evaluator: HintEvaluator, base_points: FloatArray, column: int, sign: int
) -> FloatArray:
    """Space 2 * difference_order + 1 points equally along a column, around each base point."""
    domain, order = evaluator.domain, evaluator.difference_order
    base_points = base_points[~np.isnan(base_points[:, column])]
    centers = base_points[:, column]
    radii = domain.get_range(column) * (1e-6 + evaluator.rng.random(len(centers)) ** 2) / 2
    if order == 2:  # clipping at a limit would make the steps unequal
        margins = centers - domain.lower_limit[column], domain.upper_limit[column] - centers
        radii = np.minimum(radii, np.minimum(*margins))
    points = np.stack([base_points] * (2 * order + 1))
    offsets = np.outer(np.linspace(-1, 1, len(points)), sign**order * radii)
    points[:, :, column] = domain.step_values(centers, column, offsets)
    return points
