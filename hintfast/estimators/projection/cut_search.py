"""The order in which the projection searches for violations, from cheap to thorough."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.estimators.projection.cuts import CutGenerator, Cuts, create_adapter
from hintfast.hints.base import Hint
from hintfast.hints.table_schema import TableSchema
from hintfast.models.predictor import Predictor

ACCEPTED_VIOLATION = 0.75  # of the tolerance; the margin covers what another search may find
SAMPLE_COUNTS = 500, 2000, 6000, 6000  # of successive searches, all of which must accept the model
MIN_SAMPLE_COUNT = 250
MAX_PROBE_COUNT = 3_000_000  # examples scored over all rounds, at effort 1
MAX_START_EXAMPLES = 400  # per hint, for the local search
MIN_START_COUNT, START_FRACTION = 300, 0.3  # random starts per round, and per domain sample


class CutSearch:
    """Finds violations in successive versions of one model."""

    def __init__(
        self,
        hints: Mapping[str, Hint],
        schema: TableSchema,
        rows: FloatArray,
        rng: np.random.Generator,
        effort: float,
    ) -> None:
        self._hints, self._schema, self._rows = hints, schema, rows
        self._rng, self._effort = rng, effort
        self._level = self._probe_count = 0
        self._start_examples: dict[str, FloatArray] = {}

    def find_cuts(self, predictor: Predictor) -> list[Cuts]:
        """Return cuts at violations, or none if the hints hold or the probes are used up.

        The neighborhoods of earlier violations are searched first, then those of random examples,
        and then the whole domain with more and more samples.
        """
        adapter = create_adapter(predictor, self._schema, self._rows)
        generators = {
            name: CutGenerator(adapter, name, hint, self._rng) for name, hint in self._hints.items()
        }
        cuts = self._record_cuts(
            (name, generators[name].search_neighborhoods(examples))
            for name, examples in self._start_examples.items()
        )
        cuts += self._search_random_starts(generators, MIN_START_COUNT * min(self._effort, 1))
        while not _has_violation(cuts) and self._level < len(SAMPLE_COUNTS):
            if self._probe_count > MAX_PROBE_COUNT * self._effort:
                break
            count = max(int(SAMPLE_COUNTS[self._level] * min(self._effort, 1)), MIN_SAMPLE_COUNT)
            new_cuts = self._search_random_starts(generators, count * START_FRACTION)
            if not _has_violation(new_cuts):
                new_cuts += self._record_cuts(
                    (name, generator.search_domain(count)) for name, generator in generators.items()
                )
            cuts += new_cuts
            self._level += not _has_violation(new_cuts)
            if self._level == len(SAMPLE_COUNTS) - 1 and not self._start_examples:
                self._level += 1  # no search has come near a violation
        self._probe_count += sum(generator.probe_count for generator in generators.values())
        return cuts if _has_violation(cuts) else []

    def _search_random_starts(
        self, generators: Mapping[str, CutGenerator], start_count: float
    ) -> list[Cuts]:
        """Search only the hints for which an earlier search came near a violation."""
        return self._record_cuts(
            (name, generators[name].search_random_starts(math.ceil(start_count)))
            for name in self._start_examples
        )

    def _record_cuts(self, results: Iterable[tuple[str, Cuts | None]]) -> list[Cuts]:
        """Add the cuts' examples to those from which the local search starts."""
        found = {name: cuts for name, cuts in results if cuts is not None}
        for name, cuts in found.items():
            examples = np.concatenate([cuts.points, self._start_examples.get(name, cuts.points)])
            selection = self._rng.permutation(len(examples))[:MAX_START_EXAMPLES]
            self._start_examples[name] = examples[selection]
        return list(found.values())


def _has_violation(cuts: Iterable[Cuts]) -> bool:
    return any(each.max_violation > ACCEPTED_VIOLATION for each in cuts)
