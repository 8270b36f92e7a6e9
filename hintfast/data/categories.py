"""Selecting the categories that a model stores, and mapping labels to their codes."""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.cells import ColumnData, ColumnError
from hintfast.data.columns import (
    UNKNOWN_CODE,
    UNKNOWN_LABEL,
    ColumnSpec,
    Label,
    format_label,
    get_label_type,
    normalize_label,
)
from hintfast.data.validation import FloatArray, IndexArray

MAX_CATEGORIES = 1_000_000
MAX_DECLARED_CATEGORIES = 32  # a dtype with more may list identifiers, which must not be stored
MIN_ROWS_PER_CATEGORY = 2

_UNMATCHED = -2.0
_COMMON_ABBREVIATIONS = frozenset({"y", "n", "no", "t", "f", "m", "ok"})


def _sort_labels(labels: Iterable[Label]) -> list[Label]:
    """Sort numbers before text."""
    labels = list(labels)
    numbers = sorted(label for label in labels if not isinstance(label, str))
    return [*numbers, *sorted(label for label in labels if isinstance(label, str))]


def _is_blank(label: Label | None) -> bool:
    return label is None or (isinstance(label, str) and not label.strip())


def _is_case_sensitive(groups: Mapping[str, Collection[str]]) -> bool:
    """Test whether spellings that differ only in case are distinct codes.

    They are if all labels have one or two characters (the genotypes AA, Aa and aa), or if two
    spellings of one label are both in irregular case (the base-62 identifiers aB3x and Ab3X).
    """
    if all(len(key) <= 2 for key in groups):
        return not groups.keys() <= _COMMON_ABBREVIATIONS
    return any(
        sum(text not in (key, key.upper(), key.title(), key.capitalize()) for text in group) > 1
        for key, group in groups.items()
        if len(group) > 1
    )


def group_spellings(labels: Iterable[Label]) -> list[list[Label]]:
    """Find the groups of two or more labels that are spellings of one category."""
    groups: dict[str, list[Label]] = {}
    for label in labels:
        text = format_label(label) if not isinstance(label, float) or label.is_integer() else label
        groups.setdefault(normalize_label(str(text)), []).append(label)
    repeated = [group for group in groups.values() if len(group) > 1]
    if repeated and _is_case_sensitive(
        {key: {format_label(label).strip() for label in group} for key, group in groups.items()}
    ):
        exact_groups: dict[str, list[Label]] = {}
        for label in (label for group in repeated for label in group):
            exact_groups.setdefault(format_label(label).strip(), []).append(label)
        return [group for group in exact_groups.values() if len(group) > 1]
    return repeated


def _merge_spellings(counts: Mapping[Label, int]) -> dict[Label, int]:
    """Add up the counts of each category's spellings under the most frequent, stripped."""
    merged = dict(counts)
    for group in group_spellings(counts):
        total = sum(map(merged.pop, group))
        merged[max(_sort_labels(group), key=counts.__getitem__)] = total
    return {
        label.strip() if isinstance(label, str) else label: count for label, count in merged.items()
    }


def select_categories(
    columns: Sequence[ColumnData], row_indices: IndexArray | None
) -> tuple[Label, ...]:
    """Select the categories to store for columns that share their codes.

    A category is stored if it occurs in two of the rows, or if a dtype declares it among at most
    `MAX_DECLARED_CATEGORIES`. Ordered categories keep their order, and others are sorted.
    """
    totals = Counter[Label]()
    for data in columns:
        totals.update(data.count_labels(row_indices))
    is_cast = any(data.has_category_dtype for data in columns)
    counts = totals if is_cast else _merge_spellings(totals)
    selected = {label for label, count in counts.items() if count >= MIN_ROWS_PER_CATEGORY}
    for data in columns:
        if data.is_declared and len(data.labels) <= MAX_DECLARED_CATEGORIES:
            selected.update(label for label in data.labels if label is not None)
    check_category_count(len(selected))
    labels = dict.fromkeys(columns[0].labels) if columns[0].ordered else _sort_labels(selected)
    return tuple(
        label
        for label in labels
        if label is not None and label in selected and not _is_blank(label)
    )


def check_category_count(category_count: int) -> None:
    if category_count > MAX_CATEGORIES:
        raise ColumnError(
            f"found {category_count:,} categories that occur twice, but the limit is "
            f"{MAX_CATEGORIES:,}. Merge the rare ones, or drop the column."
        )


def match_spelling(label: Label | None, spec: ColumnSpec) -> list[Label]:
    """Find the stored labels that `label` may be another spelling of."""
    if label is None:
        return []
    text = format_label(label)
    candidates = spec.labels_by_spelling.get(normalize_label(text), [])
    if len(candidates) > 1:
        return [c for c in candidates if format_label(c).strip() == text.strip()] or candidates
    return candidates


def _encode_unmatched_label(label: Label | None, spec: ColumnSpec, is_training: bool) -> float:
    """Encode a label that equals no stored label."""
    if label is None or _is_blank(label):
        return math.nan
    if not spec.categories or label == UNKNOWN_LABEL:
        return UNKNOWN_CODE
    candidates = match_spelling(label, spec)
    if len(candidates) == 1:
        return spec.codes[candidates[0]]
    if spec.ordered:
        raise ColumnError(
            f"found {label!r}, which is not among its ordered categories "
            f"{list(spec.categories[:20])}. Pass an ordered categorical that lists it with those."
        )
    if is_training:
        return UNKNOWN_CODE
    if candidates:
        raise ColumnError(
            f"found {label!r}, which matches each of the categories {candidates} apart from case "
            "and whitespace. Use one of those spellings."
        )
    if isinstance(label, str) and not label.isascii():
        for form in "NFC", "NFD":
            if match_spelling(unicodedata.normalize(form, label), spec):
                raise ColumnError(
                    f"found {label!r}, whose accents are encoded differently than during fit. "
                    f"Convert it with .str.normalize({form!r})."
                )
    if (label_type := get_label_type(label)) not in spec.label_types:
        raise ColumnError(
            f"found the {label_type} {label!r}, but its categories are such as "
            f"{spec.categories[0]!r}. Categories match by label, never by code, so convert it to "
            "the type that it had during fit."
        )
    return UNKNOWN_CODE


def _encode_ranks(data: ColumnData, spec: ColumnSpec) -> FloatArray:
    """Encode the labels of an ordered dtype. An unstored rank is interpolated.

    It keeps `_UNMATCHED` if the dtype omits a stored neighbour, since its rank is then undefined.
    """
    assert spec.categories
    codes = np.full(len(data.labels), _UNMATCHED)
    for index, label in enumerate(data.labels):
        if label in spec.codes:
            codes[index] = spec.codes[label]
    is_matched = np.zeros(len(spec.categories), bool)
    is_matched[codes[codes >= 0].astype(np.intp)] = True
    for index in np.flatnonzero(codes < 0).tolist():
        candidates = match_spelling(data.labels[index], spec)
        if len(candidates) == 1 and not is_matched[int(spec.codes[candidates[0]])]:
            codes[index] = spec.codes[candidates[0]]
    stored, unstored = np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)
    for step in np.flatnonzero(np.diff(codes[stored]) < 0)[:1].tolist():
        lower, higher = (data.labels[index] for index in stored[step : step + 2].tolist())
        raise ColumnError(
            f"the dtype ranks {lower!r} below {higher!r}, but the order was the opposite during "
            f"fit. Use the order {list(spec.categories[:20])}."
        )
    if len(stored):
        gaps = np.diff(codes[stored], prepend=-1, append=len(spec.categories))
        is_blank = np.array([_is_blank(data.labels[index]) for index in unstored.tolist()], bool)
        ranked = unstored[(gaps[np.searchsorted(stored, unstored)] <= 1) & ~is_blank]
        codes[ranked] = np.interp(ranked, stored, codes[stored])
    return codes


def _check_float_precision(data: ColumnData, label: Label | None) -> None:
    """Reject a float that several integer categories would round to."""
    if isinstance(label, float) and 2**53 <= abs(label) < math.inf and not data.is_declared:
        raise ColumnError(
            f"found the float {label!r}, which is too large to identify an integer category. "
            "Use a nullable integer dtype, such as 'Int64'."
        )


def encode_categories(data: ColumnData, spec: ColumnSpec, is_training: bool = False) -> FloatArray:
    """Map a categorical column to codes.

    With `is_training`, the spec was inferred from these rows, so a label that it lacks is rare,
    and is neither ambiguous nor of the wrong type.
    """
    labels, indices = data.labels, data.values
    if data.is_declared and labels == spec.categories:
        return np.where(indices < 0, np.nan, indices)
    if spec.ordered and data.ordered and spec.categories:
        codes = np.append(_encode_ranks(data, spec), np.nan)
    else:
        if len(indices) < len(labels):  # look up each row, not each of the dtype's categories
            labels = [labels[index] if index >= 0 else None for index in indices.tolist()]
            indices = np.arange(len(labels))
        lookup: Mapping[Any, float] = spec.codes
        codes = np.array([*map(lookup.get, labels, repeat(_UNMATCHED)), math.nan])
        if spec.categories and "number" in spec.label_types and not is_training:
            for label in labels:
                _check_float_precision(data, label)
    encoded: FloatArray = codes[indices]
    is_unmatched = encoded == _UNMATCHED
    if not np.count_nonzero(is_unmatched):
        return encoded
    for index in np.unique(indices[is_unmatched]).tolist():
        codes[index] = _encode_unmatched_label(labels[index], spec, is_training)
    return np.asarray(codes[indices])


def decode_column(codes: FloatArray, spec: ColumnSpec, missing: Any = None) -> NDArray[np.object_]:
    """Map codes to labels. A fractional rank takes the nearest stored label."""
    categories = spec.categories or ()
    whole_codes = np.rint(codes) if spec.ordered else np.floor(codes)
    distinct, indices = np.unique(np.nan_to_num(whole_codes, nan=-2), return_inverse=True)
    labels = (
        categories[code] if code >= 0 else UNKNOWN_LABEL if code == UNKNOWN_CODE else missing
        for code in distinct.astype(np.intp).tolist()
    )
    return np.asarray(np.fromiter(labels, object)[indices])


def decode_categories(columns: Sequence[ColumnSpec], rows: FloatArray) -> NDArray[Any]:
    """Replace codes by labels in an object array, or return `rows` if no column has categories."""
    if all(column.categories is None for column in columns):
        return rows
    cells = rows.astype(object)
    for index, column in enumerate(columns):
        if column.categories is not None:
            cells[:, index] = decode_column(rows[:, index], column)
    return cells
