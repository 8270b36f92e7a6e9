"""Loading of the pickles and joblib files that release 0.1.0 wrote.

Those name that release's internal modules, classes and attributes. An import hook serves the
module paths that no longer exist, and stand-in classes collect the old state and convert it to a
record of format version 1. This module uses only public names, so refactoring does not affect it.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

type State = dict[str, Any]

# The modules that defined a picklable class or a public function. The hook is the last finder on
# sys.meta_path, so it is not consulted for those that still exist.
_OLD_MODULES = frozenset(
    f"hintfast.{path}"
    for path in (
        "_kernels.committee_binding",
        "_kernels.dispatch",
        "_kernels.errors_binding",
        "auditing",
        "auditing.audit",
        "auditing.report",
        "committee",
        "estimators.columns",
        "estimators.committee",
        "estimators.networks",
        "estimators.predictor",
        "gradients",
        "hints.base",
        "hints.built_in",
        "hints.examples",
        "hints.points",
        "hints.transforms",
        "history",
        "learner",
        "network",
        "optimizers",
        "schedules",
        "stages",
        "storage.fields",
        "storage.hints",
    )
)
_RENAMED_CLASSES = {"NotSaved": "UnsavedSetting", "SavedByName": "UnsavedHint"}
_RENAMED_ATTRIBUTES = {
    "Examples": {"_names": "input_names", "_output_names": "target_names"},
    "Finding": {"_plain_rows": "counterexample_rows"},
    "Report": {"_findings": "findings"},
}
_NETWORK_ATTRIBUTES = "_layers", "_activation", "_output", "_dtype", "parameters"


def upgrade_state(class_name: str, state: State) -> State:
    """Return a 0.1.0 state of the public class `class_name` in today's form. Others pass through.

    `__setstate__` calls this, because a user's subclass is unpickled without the import hook.
    """
    if class_name != "Network":
        new_names = _RENAMED_ATTRIBUTES[class_name]
        return {new_names.get(name, name): value for name, value in state.items()}
    if "_layers" not in state:
        return state
    attributes = {name: value for name, value in state.items() if name not in _NETWORK_ATTRIBUTES}
    return attributes | {"versioned_record": (1, _create_network_record(state))}


def _create_network_record(state: State) -> State:
    return {
        "layers": state["_layers"],
        "activation": state["_activation"],
        "output": state["_output"],
        "parameters": state["parameters"],
    }


class _StandIn:
    """An object of an internal class, which keeps its pickled attributes in its `__dict__`."""


class _PredictorStandIn:
    """A predictor, which becomes today's `Predictor` as soon as its state is complete."""

    def __setstate__(self, state: State) -> None:
        # The attributes of Predictor, Column, Stages and Encoding are the keys of version 1.
        record = state | {
            "columns": [vars(column) for column in state["columns"]],
            "parts": [
                {"outputs": part.outputs, "network": _create_part_record(vars(part.network))}
                for part in state["parts"]
            ],
        }
        # The unpickler already holds references to this object, so it changes class in place.
        self.__class__ = sys.modules["hintfast"].Predictor
        self.__setstate__({"versioned_record": (1, record)})


def _create_part_record(state: State) -> State:
    options = vars(state["stages"])
    return _create_network_record(state) | options | {"encoding": vars(options["encoding"])}


_STAND_INS = {
    "Column": _StandIn,
    "Encoding": _StandIn,
    "Part": _StandIn,
    "Predictor": _PredictorStandIn,
    "StagedNetwork": _StandIn,
    "Stages": _StandIn,
}


def _resolve_old_name(name: str) -> object:
    """Return the stand-in or the public object for a name in an old module."""
    if name in _STAND_INS:
        return _STAND_INS[name]
    if name.startswith("_"):  # tools probe modules for attributes such as __file__
        raise AttributeError(name)
    package = sys.modules["hintfast"]
    namespace = package.kernels if name in package.kernels.__all__ else package
    return getattr(namespace, _RENAMED_CLASSES.get(name, name))


class _OldModuleImporter:
    """The finder and loader of `_OLD_MODULES`."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in _OLD_MODULES:
            return None
        return ModuleSpec(name, self, is_package=name == "hintfast.auditing")  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to create an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _resolve_old_name


def install_import_hook() -> None:
    """Let `pickle` import the module paths of release 0.1.0."""
    sys.meta_path.append(_OldModuleImporter())
