"""Learn from hints: train models from what you know as well as from your data."""

from importlib import import_module
from typing import TYPE_CHECKING

from hintfast import kernels
from hintfast._kernels.extension import build_info
from hintfast.data.names import StoredName
from hintfast.data.records import UnsavedSetting
from hintfast.data.records import set_public_module as _set_public_module
from hintfast.diagnostics.report import Finding, Report
from hintfast.extras import require_extra
from hintfast.hints.approximation import Approximation
from hintfast.hints.base import Hint
from hintfast.hints.binary import Binary
from hintfast.hints.convexity import Convexity
from hintfast.hints.domains import Box
from hintfast.hints.examples import Examples
from hintfast.hints.invariance import Invariance
from hintfast.hints.monotonicity import Monotonicity
from hintfast.hints.oddness import Oddness
from hintfast.hints.records import UnsavedHint
from hintfast.hints.transforms import Scale, Shift, Symmetry
from hintfast.hints.value_objects import ClassIndex
from hintfast.migration import install_import_hook as _install_import_hook
from hintfast.models.committee import Committee, parity
from hintfast.models.network import Network
from hintfast.models.predictor import Predictor
from hintfast.training.gradients import check_hint, error_and_gradient
from hintfast.training.history import History
from hintfast.training.learner import Learner
from hintfast.training.optimizers import SGD, Adam
from hintfast.training.schedules import (
    AdaptiveMinimization,
    MaximumError,
    MaximumWeightedError,
    SimpleRotation,
    WeightedRotation,
)
lazy from hintfast import plot
lazy from hintfast.diagnostics.audit import audit
lazy from hintfast.export.files import export_c
lazy from hintfast.locations import get_include, get_library_dir
lazy from hintfast.storage.files import load, save

if TYPE_CHECKING:
    from hintfast.estimators.committee import CommitteeClassifier as CommitteeClassifier
    from hintfast.estimators.hint_estimators import HintClassifier as HintClassifier
    from hintfast.estimators.hint_estimators import HintRegressor as HintRegressor

__version__ = "0.1.0"

__all__ = [
    "SGD",
    "Adam",
    "AdaptiveMinimization",
    "Approximation",
    "Binary",
    "Box",
    "ClassIndex",
    "Committee",
    "Convexity",
    "Examples",
    "Finding",
    "Hint",
    "History",
    "Invariance",
    "Learner",
    "MaximumError",
    "MaximumWeightedError",
    "Monotonicity",
    "Network",
    "Oddness",
    "Predictor",
    "Report",
    "Scale",
    "Shift",
    "SimpleRotation",
    "StoredName",
    "Symmetry",
    "UnsavedHint",
    "UnsavedSetting",
    "WeightedRotation",
    "audit",
    "build_info",
    "check_hint",
    "error_and_gradient",
    "export_c",
    "get_include",
    "get_library_dir",
    "kernels",
    "load",
    "parity",
    "plot",
    "save",
]

# These need scikit-learn, so they load on first use and stay out of __all__.
_ESTIMATOR_MODULES = {
    "CommitteeClassifier": "committee",
    "HintClassifier": "hint_estimators",
    "HintRegressor": "hint_estimators",
}


def __getattr__(name: str) -> object:
    if name not in _ESTIMATOR_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with require_extra("sklearn", name):
        return getattr(import_module(f"hintfast.estimators.{_ESTIMATOR_MODULES[name]}"), name)


for _name in __all__:
    if _name[0].isupper():
        _set_public_module(globals()[_name])
_install_import_hook()
