"""Generation of the tables with which NAME_code matches labels as Python does."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from hintfast.data.columns import ColumnSpec, Label, format_label, normalize_label
from hintfast.export.literals import encode_utf8, format_array, format_initializer, format_string

# Unicode assigns whitespace and cased letters in its first two planes only.
CODE_POINT_LIMIT = 0x20000

type LabelTable = dict[str, int | str]  # the code, or the name of a C constant, by spelling


def generate_label_tables(columns: Sequence[ColumnSpec]) -> Iterator[str]:
    """Yield the definitions of the arrays that templates/labels.c.in reads."""
    lookups, alphabet = [], set[str]()
    for index, column in enumerate(columns):
        tables = _create_label_tables(column.categories or ())
        alphabet.update(*tables["normalized"])
        fields = []
        for field, table in tables.items():
            array_name = f"{field}_labels_{index}" if table else "NULL"
            if table:
                yield format_array(f"static const label_entry {array_name}", _format_table(table))
            fields.append(f".{field} = {format_initializer([array_name, len(table)])}")
        lookups.append(format_initializer(fields))
    yield format_array("static const label_lookup label_lookups", lookups, 1)
    # A character whose replacement occurs in no label cannot match, replaced or not.
    rules = (
        format_initializer([hex(int.from_bytes(encode_utf8(character))), format_string(folded)])
        for character, folded in _find_normalized_characters().items()
        if alphabet.issuperset(folded)
    )
    yield format_array("static const character_rule character_rules", rules, 4)


def _create_label_tables(categories: Sequence[Label]) -> dict[str, LabelTable]:
    """Return the tables of a column's `label_lookup`, by field."""
    texts = list(map(format_label, categories))
    normalized = _index_spellings(map(normalize_label, texts))
    ambiguous_codes = {
        code for code, text in enumerate(texts) if normalized[normalize_label(text)] == "AMBIGUOUS"
    }
    for text in texts:  # Python rejects a label's other Unicode form
        for variant in unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text):
            normalized.setdefault(normalize_label(variant), "AMBIGUOUS")
    stripped = _index_spellings(text.strip() for text in texts) if ambiguous_codes else {}
    # Where a number and a string have the same text, the string comes last and is kept.
    labels = sorted(enumerate(categories), key=lambda item: isinstance(item[1], str))
    tables: dict[str, LabelTable] = {
        "exact": {
            str(label): code
            for code, label in labels
            if code in ambiguous_codes or str(label) != texts[code] or not texts[code].strip()
        },
        "stripped": {text: code for text, code in stripped.items() if code in ambiguous_codes},
        "normalized": normalized,
    }
    # A C string ends at a NUL, so such a label would be mistaken for its prefix.
    return {
        field: {spelling: code for spelling, code in table.items() if "\0" not in spelling}
        for field, table in tables.items()
    }


def _index_spellings(spellings: Iterable[str]) -> LabelTable:
    """Map each spelling to its index, or to AMBIGUOUS if it is repeated."""
    table: LabelTable = {}
    for code, spelling in enumerate(spellings):
        table[spelling] = "AMBIGUOUS" if spelling in table else code
    return table


def _format_table(table: LabelTable) -> Iterator[str]:
    for spelling in sorted(table, key=encode_utf8):
        yield format_initializer([format_string(spelling), table[spelling]])


@cache
def _find_normalized_characters() -> Mapping[str, str]:
    """Return each character that `normalize_label` changes, in order. Whitespace maps to ""."""
    characters = map(chr, range(CODE_POINT_LIMIT))
    return {c: normalized for c in characters if (normalized := normalize_label(c)) != c}
