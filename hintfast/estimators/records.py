"""Serialization of fitted estimators for model files. docs/files.md specifies the keys."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import hintfast
from hintfast.data.records import (
    FileFormatError,
    Record,
    UnsavedSetting,
    get_array,
    get_field,
    get_list,
    is_scalar,
)
from hintfast.hints.records import deserialize_hint, serialize_hint
from hintfast.models.records import deserialize_predictor, serialize_predictor
from hintfast.training import schedules
from hintfast.training.history import History


class EstimatorFormat(NamedTuple):
    """An estimator's public class name, its valid links and the keys of its settings.

    Each key is also the name of a constructor parameter. Both are public, and never change.
    """

    class_name: str
    links: tuple[str, ...]
    setting_keys: tuple[str, ...]


_NETWORK_SETTING_KEYS = "effort", "cv", "schedule", "progress", "random_state", "n_jobs"
_COMMITTEE_SETTING_KEYS = "members", "rule", "epochs", "random_state", "n_jobs"

ESTIMATOR_FORMATS = {
    "hint_regressor": EstimatorFormat("HintRegressor", ("linear",), _NETWORK_SETTING_KEYS),
    "hint_classifier": EstimatorFormat(
        "HintClassifier", ("sigmoid", "softmax"), _NETWORK_SETTING_KEYS
    ),
    "committee_classifier": EstimatorFormat(
        "CommitteeClassifier", ("vote",), _COMMITTEE_SETTING_KEYS
    ),
}
# For each kind of schedule: its class, and the keys of its constructor arguments in order.
_SCHEDULE_FORMATS: dict[str, tuple[type, tuple[str, ...]]] = {
    "simple_rotation": (schedules.SimpleRotation, ()),
    "weighted_rotation": (schedules.WeightedRotation, ("frequencies", "stochastic")),
    "maximum_error": (schedules.MaximumError, ()),
    "maximum_weighted_error": (schedules.MaximumWeightedError, ("weights",)),
    "adaptive_minimization": (schedules.AdaptiveMinimization, ("estimate",)),
}


def serialize_estimator(kind: str, estimator: Any) -> Record:
    """Return the record of a fitted estimator, without any hint or setting's code or rows."""
    record = serialize_predictor(estimator._predictor)
    parameters, history = estimator.get_params(deep=False), getattr(estimator, "history_", None)
    if not is_scalar(parameters["random_state"]):
        parameters["random_state"] = None
    setting_keys = ESTIMATOR_FORMATS[kind].setting_keys
    return record | {
        "settings": {key: _serialize_setting(parameters[key]) for key in setting_keys},
        "hints": [serialize_hint(name, hint) for name, hint in estimator.hints_.items()],
        "guaranteed": list(estimator.guaranteed_),
        "history": None if history is None else _serialize_history(history),
    }


def deserialize_estimator(kind: str, record: Record, version: int) -> Any:
    """Create a fitted estimator from its record. A setting that it lacks keeps its default."""
    class_name, links, setting_keys = ESTIMATOR_FORMATS[kind]
    if record["link"] not in links:
        raise ValueError(f"a {class_name} cannot have the link {record['link']!r}")
    settings = get_field(record, "settings", dict)
    if unknown_keys := sorted(settings.keys() - set(setting_keys)):
        raise FileFormatError(
            f"has the setting {unknown_keys[0][:100]!r}, which {class_name} does not have in "
            f"hintfast {hintfast.__version__}. Upgrade hintfast."
        )
    hints = {
        get_field(hint, "key", str): deserialize_hint(hint)
        for hint in get_list(record, "hints", dict)
    }
    estimator = getattr(hintfast, class_name)(
        list(hints.values()),
        **{key: _deserialize_setting(key, value) for key, value in settings.items()},
    )
    estimator.predictor_ = deserialize_predictor(record, version)
    estimator.hints_ = hints
    estimator.guaranteed_ = get_list(record, "guaranteed", str)
    if not hints.keys() >= set(estimator.guaranteed_):
        raise ValueError("the list 'guaranteed' names a hint that is not in 'hints'")
    if record["history"] is not None:
        estimator.history_ = _deserialize_history(record["history"])
    return estimator


def _serialize_history(history: History) -> Record:
    return {
        "steps": history.steps,
        "names": list(history.errors),
        "errors": np.array(list(history.errors.values())),
        "visits": np.array([history.visits_between[name] for name in history.errors]),
    }


def _deserialize_history(record: Record) -> History:
    names, steps = get_list(record, "names", str), get_array(record, "steps", "i", None)
    errors = get_array(record, "errors", "f", len(names), len(steps))
    visits = get_array(record, "visits", "i", len(names), len(steps))
    return History(
        steps=steps,
        errors=dict(zip(names, errors, strict=True)),
        visits_between=dict(zip(names, visits, strict=True)),
    )


def _serialize_setting(value: Any) -> Any:
    """Convert a constructor argument. A nested sequence is omitted, since it may hold rows."""
    if is_scalar(value):
        return value
    if isinstance(value, tuple | list | np.ndarray) and all(map(is_scalar, value)):
        return list(value)
    if isinstance(value, Mapping) and all(map(is_scalar, [*value, *value.values()])):
        return {"kind": "mapping", "items": list(value.items())}
    for kind, (schedule_class, keys) in _SCHEDULE_FORMATS.items():
        if type(value) is schedule_class and not any(callable(getattr(value, key)) for key in keys):
            return {"kind": kind} | {key: _serialize_setting(getattr(value, key)) for key in keys}
    return {"kind": "not_saved"}


def _deserialize_setting(name: str, record: Any) -> Any:
    if not isinstance(record, dict):
        return tuple(record) if isinstance(record, list) else record
    kind = record["kind"]
    if kind == "not_saved":
        return UnsavedSetting(name)
    if kind == "mapping":
        return dict(record["items"])
    if kind not in _SCHEDULE_FORMATS:
        raise ValueError(f"the setting {name!r} has the unknown kind {kind!r}")
    schedule_class, keys = _SCHEDULE_FORMATS[kind]
    return schedule_class(*(_deserialize_setting(name, record[key]) for key in keys))
