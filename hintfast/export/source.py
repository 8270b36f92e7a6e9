"""Generation of the exported source: the model's tables, between fixed templates."""

from importlib.resources import files
from string import Template

import numpy as np

import hintfast
from hintfast.export.label_tables import generate_label_tables
from hintfast.export.model import ExportModel
from hintfast.export.tables import LANE_COUNT, compute_padded_widths, generate_tables

MAX_PARAMETERS = 1 << 22
MAX_STACK_BYTES = 1 << 20
STACK_OVERHEAD_BYTES = 4096  # for call frames and libm


def _count_max_units(model: ExportModel) -> int:
    return max(sum(compute_padded_widths(ensemble)) for ensemble in model.ensembles)


def _count_max_logits(model: ExportModel) -> int:
    return max(ensemble.layers[-1] for ensemble in model.ensembles)


def estimate_stack_bytes(model: ExportModel) -> int:
    """Return an upper bound on the stack use of a call, from the templates' local arrays."""
    double_count = 3 * len(model.columns) + _count_max_logits(model) + model.response_count
    real_count, real_bytes = 3 * _count_max_units(model), 8 if model.is_float64 else 4
    return 8 * double_count + real_bytes * real_count + STACK_OVERHEAD_BYTES


def check_exportable(model: ExportModel) -> None:
    """Raise `ValueError` if the model exceeds the size limits or has non-finite parameters."""
    parameter_count = sum(ensemble.parameters.size for ensemble in model.ensembles)
    stack_bytes = estimate_stack_bytes(model)
    if parameter_count > MAX_PARAMETERS or stack_bytes > MAX_STACK_BYTES:
        raise ValueError(
            f"The model has {parameter_count:,} parameters and needs {stack_bytes:,} bytes of "
            f"stack, but the limits of export_c are {MAX_PARAMETERS:,} and {MAX_STACK_BYTES:,}. "
            "Use a smaller model or, for a network, libhintfast."
        )
    if not all(np.isfinite(ensemble.parameters).all() for ensemble in model.ensembles):
        raise ValueError("The model's parameters contain NaN or infinity. Train it again.")


def generate_source(model: ExportModel, name: str) -> str:
    """Return the text of NAME.c."""
    substitutions = {
        "name": name,
        "NAME": name.upper(),
        "version": hintfast.__version__,
        "real": "double" if model.is_float64 else "float",
        "math_function": "function" if model.is_float64 else "function##f",
        "lane_count": LANE_COUNT,
        "column_count": len(model.columns),
        "response_count": model.response_count,
        "link": model.link.name,
        "allows_missing": int(model.allows_missing),
        "has_categories": int(model.has_categories),
        "max_logits": _count_max_logits(model),
        "max_units": _count_max_units(model),
    }

    def render_template(stem: str) -> str:
        text = (files(__package__) / "templates" / f"{stem}.c.in").read_text("ascii")
        return Template(text).substitute(substitutions)

    sections = [
        render_template("types"),
        *generate_tables(model, name),
        render_template("layers"),
        render_template("rows"),
        render_template("votes" if model.is_vote else "outputs"),
    ]
    if model.has_categories:
        sections += [
            render_template("label_types"),
            *generate_label_tables(model.columns),
            render_template("labels"),
        ]
    return "\n".join(sections)
