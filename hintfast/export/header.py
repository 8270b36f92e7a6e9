"""Generation of the exported header, whose first comment documents the model."""

from collections.abc import Iterator

from hintfast.export.literals import quote_for_comment
from hintfast.export.model import ExportModel, Link

MAX_LISTED_CATEGORIES = 64
OUTPUT_DESCRIPTIONS = {
    Link.LINEAR: "one number for each output",
    Link.SIGMOID: "one probability for each output",
    Link.TWO_CLASSES: "one probability for each class",
    Link.SOFTMAX: "one probability for each class",
    Link.VOTE_SIGN: "the majority's vote, -1 or +1",
    Link.VOTE_CLASS: "the index of the predicted class",
}
UNIT_DESCRIPTIONS = {
    "datetime": ", in seconds since 1970",
    "zoned_datetime": ", in seconds since 1970 UTC",
    "duration": ", in seconds",
    "time": ", in seconds since midnight",
}


def generate_header(model: ExportModel, name: str, stack_bytes: int) -> str:
    """Return the text of NAME.h."""
    comment = "\n".join(f" * {line}".rstrip() for line in _describe_model(model, name, stack_bytes))
    return f"""\
/* A model exported by hintfast. Compile {name}.c as C99 or later, and link with libm.
 *
{comment}
 */
#ifndef {name}_H_INCLUDED
#define {name}_H_INCLUDED

#define {name.upper()}_INPUTS {len(model.columns)}
#define {name.upper()}_OUTPUTS {model.output_count}

#ifdef __cplusplus
extern "C" {{
#endif

{"\n\n".join(_generate_declarations(model, name))}

#ifdef __cplusplus
}}
#endif

#endif
"""


def _describe_model(model: ExportModel, name: str, stack_bytes: int) -> Iterator[str]:
    yield f"The functions keep no state, use no heap, and need under {stack_bytes} bytes of stack."
    yield ""
    yield "x is one row, in the units of the training data."
    if model.allows_missing:
        yield "NaN means missing. Infinity makes every output NaN."
    else:
        yield "A value that is not finite in the model's type makes every output NaN."
    if model.has_categories:
        yield "The code -1 is an unknown category, which gets the average effect. In an ordered"
        yield "column it has no rank, and makes every output NaN."
    for index, column in enumerate(model.columns):
        title = f"  x[{index}]"
        if model.input_names:
            title += f" {quote_for_comment(model.input_names[index])}"
        if column.categories is None:
            if model.input_names or column.kind in UNIT_DESCRIPTIONS:
                yield title + UNIT_DESCRIPTIONS.get(column.kind or "", "")
        elif 0 < len(column.categories) <= MAX_LISTED_CATEGORIES:
            yield f"{title}, as one of these {'ordered ' * column.ordered}codes:"
            for code, label in enumerate(column.categories):
                yield f"    {code} {quote_for_comment(str(label))}"
        else:
            yield f"{title}, as a code from {name}_code ({len(column.categories)} categories)"
    yield ""
    yield f"y receives {OUTPUT_DESCRIPTIONS[model.link]}."
    for index, title in enumerate(model.output_names or ()):
        yield f"  {index if model.is_vote else f'y[{index}]'} {quote_for_comment(title)}"


def _generate_declarations(model: ExportModel, name: str) -> Iterator[str]:
    yield f"void {name}_predict(const double *x, double *y);"
    if not model.is_vote:
        yield (
            "/* The derivatives of y with respect to x, as outputs x inputs in row-major order.\n"
            " * They are 0 for a category, a missing value, and an output that is at a bound. */\n"
            f"void {name}_jacobian(const double *x, double *jacobian);"
        )
    if model.has_categories:
        yield (
            "/* The code of a label in UTF-8. Without an exact match, case and surrounding\n"
            " * whitespace are ignored. Returns -1 for an unknown label; NaN for NULL, a blank\n"
            " * label or a column without categories; infinity for an ambiguous label. */\n"
            f"double {name}_code(int column, const char *label);"
        )
    for role, names in ("input", model.input_names), ("output", model.output_names):
        if names:
            yield f"extern const char *const {name}_{role}_names[{len(names)}]; /* in UTF-8 */"
