"""Detecting text that is not categories: numbers, dates, and CSV files that were parsed wrongly.

The checks raise errors and never parse, since "1.234" and "01/02/2024" depend on the locale.
"""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from hintfast.data.cells import ColumnData, ColumnError
from hintfast.data.columns import Label, format_label, normalize_label
from hintfast.data.names import format_name
from hintfast.data.validation import IndexArray

MAX_SAMPLED_LABELS = 2000
MIN_MATCHING_FRACTION = 0.8  # of the rows or of the labels, for a column to be numbers or dates
MAX_GRADE_COUNT = 12  # this few distinct integers are grades or sizes
MAX_SMALL_CARDINALITY = 32
MIN_ROWS_PER_CODE = 10  # integers that repeat this often are codes, such as shop numbers

MISSING_MARKERS = frozenset(
    {"", "?", "??", "???", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "#n/a", "#na"}
    | {"#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
)
# These also occur as real labels, so they mean missing only among numbers or dates.
_NUMERIC_MISSING_MARKERS = MISSING_MARKERS | {"-", "--", "---", "–", "—", ".", "..", "*", "na"}

_CURRENCY = r"(?:[a-z]{0,2}[$¢£¥₠-₿]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|rs\.?|kr\.?)"
_NUMBER = re.compile(
    rf"""['=]?"?[<>≤≥~≈]?=?\s*\(?[-+−–]?\s*(?P<currency>{_CURRENCY})?\s*\(?[-+−–]?
    (?P<digits>(?:\d{{1,3}}(?:(?:[,.'\u2019_\s]\d{{3}})+|(?:,\d\d)+,\d{{3}})|\d+)(?:[.,]\d*)?
      | [.,]\d+)
    (?:e[-+]?\d{{1,3}})?(?:,?-)?\s*
    (?P<unit>[^\d\s+()"-][^\s()]{{0,11}}(?:\ [a-z]{{1,5}})?)?\)?"?""",
    re.VERBOSE,
)
_COMMON_UNIT = re.compile(
    rf"{_CURRENCY}|[%‰*]|°[cf]?|[kmc]?[gml]|[kmgt]b|bn|lbs?|oz|ft|in|mi|h|min|m?s"
    r"|(?:second|minute|hour|day|week|month|year)s?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_CLOCK = (
    r"\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]\.?m\.?)?\s*(?:[a-z]{1,4})?\s*(?:[-+][\d:]{2,5})?"
)
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = re.compile(
    rf"""(?:[a-z]{{3,9}},?\s+)?
    (?:\d{{4}}[-/.\s]\d\d?[-/.\s]\d\d? | \d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?
      | \d\d?\.\s?\d\d?\.\s?\d{{4}} | [0-3]\d\.[01]\d\.\d\d
      | {_DAY}[-/\s]?(?:{_MONTH}[-/,\s]*\d\d(?:\d\d)? | [^\W\d]{{3,10}}\.?\s(?:19|20)\d\d)
      | {_MONTH}[-/\s]{_DAY}[-/,\s]+(?:{_CLOCK}\s)?\d\d(?:\d\d)?
      | \d{{4}}[-/\s]{_MONTH}[-/\s]\d\d? | \d{{4}}年\d\d?月\d\d?日
      | (?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))
    (?:(?:[t_,\s]+|\sat\s)(?:{_CLOCK}|\d{{4,6}}z?|\d\d\.\d\d(?:\.\d\d)?))?""",
    re.VERBOSE,
)
_PERIOD_OR_TIME = re.compile(
    rf"""-?(?:\d+\ days?,?\s\+?)?{_CLOCK} | \d\d?\s?[ap]m | \d{{4}}[-/m](?:0?[1-9]|1[0-2])
    | \d\d?[-/]\d{{4}} | \d{{4}}[-\s]?(?:q[1-4]|w\d\d) | q[1-4][-\s]\d{{4}}
    | {_MONTH}[-/\s]\d{{1,4}} | \d{{1,4}}[-/\s]{_MONTH}
    | (?:\d+\s?(?:d|h|min|m|s)\s?){{2,4}} | p(?:\d+d)?t(?:[\d.]+[hms]){{1,3}}""",
    re.VERBOSE,
)
_BIN = re.compile(r"\d+\s?(?:\+|or more|(?:-|–|to)\s?\d+)")
_SEPARATORS = ";", "\t", "|", ",", " "


class _TextColumn:
    """A sample of a column's distinct labels, with their normalized text and row counts."""

    def __init__(self, data: ColumnData, counts: Mapping[Label, int]) -> None:
        self.data, self.all_counts = data, counts
        stride = -(-len(counts) // MAX_SAMPLED_LABELS)
        self.counts = {label: counts[label] for label in list(counts)[::stride]}
        self.texts = {label: normalize_label(format_label(label)) for label in self.counts}
        self.markers = [x for x, text in self.texts.items() if text in _NUMERIC_MISSING_MARKERS]

    def count_rows(self, labels: Sequence[Label]) -> int:
        return sum(map(self.counts.__getitem__, labels))

    def compute_singleton_fraction(self, labels: Sequence[Label]) -> float:
        """Compute the fraction of these labels' rows whose label occurs only once."""
        return sum(self.counts[label] == 1 for label in labels) / self.count_rows(labels)

    def is_dominated_by(self, labels: Sequence[Label]) -> bool:
        """Test whether `labels` are most of the rows or most of the labels, markers aside."""
        row_count = sum(self.counts.values()) - self.count_rows(self.markers)
        label_count = len(self.counts) - len(self.markers)
        return len(labels) >= 2 and (
            self.count_rows(labels) >= MIN_MATCHING_FRACTION * row_count
            or len(labels) >= MIN_MATCHING_FRACTION * label_count
        )

    def is_repeated(self, labels: Sequence[Label], max_label_count: int) -> bool:
        """Test whether there are few labels, which occur twice on average."""
        return len(labels) <= max_label_count and self.count_rows(labels) >= 2 * len(labels)

    def is_cast_by_accident(self, labels: Sequence[Label]) -> bool:
        """Test for a categorical dtype of measurements, which is useless as categories."""
        texts = [self.texts[label] for label in labels]
        if len(labels) <= MAX_SMALL_CARDINALITY or self.data.ordered:
            return False
        if len(labels) + len(self.markers) < len(self.counts):
            return False
        is_sparse = self.compute_singleton_fraction(labels) > 0.25
        if all(map(str.isdigit, texts)):
            return is_sparse and bool(self.markers)
        return is_sparse or bool(self.markers)

    def describe_cell(self, label: Label) -> str:
        return f"row {self.data.find_row(label)} is {label!r}"


def _is_float_literal(label: Label) -> bool:
    try:
        return bool(np.isfinite(float(label)))
    except ValueError, OverflowError:
        return False


def _match_numbers(column: _TextColumn) -> dict[Label, re.Match[str]]:
    """Match the labels that are numbers, with a common unit or the column's most frequent one."""
    matches = {x: match for x, text in column.texts.items() if (match := _NUMBER.fullmatch(text))}
    units = Counter(match["unit"] for match in matches.values())
    allowed = {unit for unit in units if unit is None or _COMMON_UNIT.fullmatch(unit)}
    allowed.update(unit for unit, _ in units.most_common(1))
    return {label: match for label, match in matches.items() if match["unit"] in allowed}


def _are_integer_codes(column: _TextColumn, labels: Sequence[Label]) -> bool:
    """Test whether labels that consist of digits are grades, postal codes or identifiers."""
    texts = [column.texts[label] for label in labels]
    others = [column.texts[label] for label in column.counts.keys() - set(labels)]
    widths, singleton_fraction = set(map(len, texts)), column.compute_singleton_fraction(labels)
    if len(widths) == 1 and any(len(text) > 2 and text.startswith("0") for text in texts):
        return widths == {5} or singleton_fraction < 0.5 or singleton_fraction == 1
    if column.markers:
        return False
    if len(labels) <= MAX_GRADE_COUNT:
        return column.is_repeated(labels, MAX_GRADE_COUNT) or (
            (max(widths) <= 2 or len(widths) == 1) and all(map(_BIN.fullmatch, others))
        )
    if not all(map(_BIN.fullmatch, others)):
        return False  # without these cells, the parser would have returned numbers
    if len(widths) == 1 and widths != {2}:
        return singleton_fraction < 0.5
    is_frequent = column.count_rows(labels) >= MIN_ROWS_PER_CODE * len(labels)
    return is_frequent or column.is_repeated(labels, MAX_SMALL_CARDINALITY)


def _check_numbers(column: _TextColumn) -> None:
    matches = _match_numbers(column)
    labels = list(matches)
    if not column.is_dominated_by(labels):
        return
    if column.data.has_category_dtype:
        is_categorical = not column.is_cast_by_accident(labels)
    elif all(column.texts[label].isdigit() for label in labels):
        is_categorical = _are_integer_codes(column, labels)
    elif column.markers or any("," in m["digits"] or m["currency"] for m in matches.values()):
        is_categorical = False
    else:  # a few sizes or versions, such as "36 months" or "2.1"
        is_categorical = column.is_repeated(labels, MAX_GRADE_COUNT)
    if is_categorical:
        return
    invalid = [label for label in column.all_counts if not _is_float_literal(label)]
    example = (invalid or labels)[0]
    if any(label in matches for label in invalid[:20]):
        remedy = (
            "Remove units and symbols and convert it to numbers (pd.read_csv takes decimal= and "
            "thousands=)"
        )
    else:
        remedy = "Convert it with pd.to_numeric(errors='coerce')"
    raise _create_error(column, "numbers", example, remedy)


def _check_dates(column: _TextColumn) -> None:
    dates = [label for label, text in column.texts.items() if _DATE.fullmatch(text)]
    periods = [label for label, text in column.texts.items() if _PERIOD_OR_TIME.fullmatch(text)]
    labels = list(dict.fromkeys(dates + periods))
    if not column.is_dominated_by(labels):
        return
    if column.data.has_category_dtype and not column.is_cast_by_accident(labels):
        return
    if not dates and column.is_repeated(labels, MAX_GRADE_COUNT):
        return
    matched = set(labels)
    example = next((label for label in column.counts if label not in matched), labels[0])
    remedy = "Convert it with pd.to_datetime(format=..., errors='coerce') or pd.to_timedelta"
    raise _create_error(column, "dates or times", example, remedy)


def _create_error(column: _TextColumn, content: str, example: Label, remedy: str) -> ColumnError:
    if column.data.has_category_dtype:
        container, alternative = "categories", "drop it if it is an identifier"
    else:
        container, alternative = "text", "cast it to 'category' if its values are labels"
    return ColumnError(
        f"found {content} held as {container} ({column.describe_cell(example)}). {remedy}, or "
        f"{alternative}."
    )


def _check_joined_fields(column: _TextColumn, name: Hashable, is_only_column: bool) -> None:
    """Reject the cells of a CSV file that was read with the wrong separator."""
    header = "" if name is None else format_name(name)
    for separator in _SEPARATORS:
        is_in_header = separator in header
        if not (is_only_column or (is_in_header and separator not in ", ")):
            continue
        if separator == " " and not is_in_header:
            continue
        rows = {label: text.split(separator) for label, text in column.texts.items()}
        joined = [
            label
            for label, fields in rows.items()
            if len(fields) > 1
            and (separator != " " or len(fields) == len(header.split(" ")))
            and (
                (is_in_header and separator in ";\t")
                or any(_is_float_literal(field.strip('"').replace(",", ".")) for field in fields)
            )
        ]
        if column.is_dominated_by(joined) and not column.is_repeated(joined, MAX_GRADE_COUNT):
            raise ColumnError(
                f"found several fields in each cell ({column.describe_cell(joined[0])}). Read the "
                f"file with pd.read_csv(sep={separator!r}), or cast the column to 'category' if "
                "its values are labels."
            )


def check_text_column(
    data: ColumnData,
    row_indices: IndexArray | None,
    name: Hashable = None,
    is_only_column: bool = False,
) -> None:
    """Raise `ColumnError` if the labels in these rows are evidently not categories."""
    counts = data.count_labels(row_indices)
    if not any(isinstance(label, str) for label in counts):
        return
    column = _TextColumn(data, counts)
    _check_dates(column)
    _check_numbers(column)
    if not data.has_category_dtype:
        _check_joined_fields(column, name, is_only_column)


def check_header(
    columns: Sequence[ColumnData], names: Sequence[Hashable], argument_name: str
) -> None:
    """Reject a table whose header was not split, or is among its rows."""
    texts = list(map(format_name, names))
    for separator in ";\t" if len(texts) == 1 else ():
        if separator in texts[0]:  # with decimal commas, the cells may even parse as numbers
            raise ValueError(
                f"{argument_name} has only the column {texts[0]!r}, whose name holds several "
                f"fields. Read the file with pd.read_csv(sep={separator!r}), or rename the column."
            )
    if len(columns) < 2 or any(data.kind != "category" for data in columns):
        return
    if all(text.startswith("Unnamed: ") for text in texts[1:]):
        first_row = [data.labels[data.values[0]] for data in columns if data.values[0] >= 0]
        raise ValueError(
            f"{argument_name} has the columns {texts[:5]}, and row 0 is {first_row[:5]}, so its "
            "file has a title above the header. Read it with pd.read_csv(skiprows=...)."
        )
    is_header = np.ones(len(columns[0].values), bool)
    for data, text in zip(columns, texts, strict=True):
        if text not in data.labels:
            return
        is_header &= data.values == data.labels.index(text)
    if is_header.any():
        raise ValueError(
            f"Row {is_header.argmax()} of {argument_name} repeats the header {texts[:20]}, which "
            "makes every column text. Remove such rows from the file, and read it again."
        )
