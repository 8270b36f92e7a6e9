"""Formatting of numbers and text as C literals, exactly and independently of the locale."""

import re
from collections.abc import Iterable
from itertools import batched

import numpy as np
from numpy.typing import ArrayLike

MAX_STRING_LITERAL_BYTES = 4095  # the minimum that C99 requires of a compiler
# Quotes, escapes, trigraphs and comment delimiters each contain one of these.
SPECIAL_CHARACTERS = frozenset('"\\?*')


def format_floats(values: ArrayLike, suffix: str = "") -> list[str]:
    """Return hexadecimal floating-point literals, which a compiler reads without rounding."""
    text = " ".join(map(float.hex, np.asarray(values, np.float64).ravel().tolist()))
    text = re.sub(r"\.?0*p", "p", text.replace("0x0.0p+0", "0"))
    return [
        literal + suffix if "p" in literal else literal.replace("inf", "HUGE_VAL")
        for literal in text.split()
    ]


def encode_utf8(text: str) -> bytes:
    """Encode text as the exported code stores it. Lone surrogates are kept."""
    return text.encode(errors="surrogatepass")


def _escape_as_octal(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in encode_utf8(character))


def _escape_if_special(character: str) -> str:
    if character.isprintable() and character not in SPECIAL_CHARACTERS:
        return character
    return _escape_as_octal(character)


def quote_for_comment(text: str) -> str:
    """Return quoted text that stays readable but cannot terminate a comment."""
    return f'"{"".join(map(_escape_if_special, text))}"'


def format_string(text: str) -> str:
    """Return an ASCII C expression whose value is `text` in UTF-8."""
    if len(encoded := encode_utf8(text)) > MAX_STRING_LITERAL_BYTES:
        characters = (f"'\\{byte:03o}'" for byte in encoded + b"\0")
        return "(const char[])" + format_initializer(characters)
    escaped = (_escape_if_special(c) if c.isascii() else _escape_as_octal(c) for c in text)
    return f'"{"".join(escaped)}"'


def format_initializer(items: Iterable[object]) -> str:
    """Return a brace-enclosed initializer list."""
    return f"{{{', '.join(map(str, items))}}}"


def format_array(declaration: str, items: Iterable[object], items_per_line: int = 6) -> str:
    """Return the definition of an array. C requires at least one item."""
    lines = (", ".join(line) for line in batched(map(str, items), items_per_line, strict=False))
    return f"{declaration}[] = {{\n    {',\n    '.join(lines)}\n}};\n"
