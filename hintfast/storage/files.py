"""`save` and `load`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

import hintfast
from hintfast.data.records import FORMAT_VERSION, FileFormatError, Record, get_field
from hintfast.estimators.records import (
    ESTIMATOR_FORMATS,
    deserialize_estimator,
    serialize_estimator,
)
from hintfast.models.committee import Committee
from hintfast.models.network import Network
from hintfast.models.records import (
    deserialize_committee,
    deserialize_network,
    serialize_committee,
    serialize_network,
)
from hintfast.storage.archive import ArchiveReader, write_archive

FORMAT_NAME = "hintfast"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to one file that holds no code and no training rows.

    A hint that contains code or rows is saved by name only. A save that fails leaves an existing
    file unchanged.

    Parameters
    ----------
    model : Network, Committee, HintRegressor, HintClassifier or CommitteeClassifier
    path : str or path
        No suffix is added. The file is a NumPy archive, so ``.npz`` is conventional.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import hintfast as hf
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     hf.save(hf.Network([2, 8, 1]), pathlib.Path(directory, "network.npz"))
    ...     hf.load(pathlib.Path(directory, "network.npz"))
    Network([2, 8, 1], activation='tanh', output='linear', dtype='float32')
    """
    kind, record = _serialize_model(model)
    document = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "written_by": hintfast.__version__,
        "kind": kind,
        "model": record,
    }
    write_archive(Path(path), document)


def _serialize_model(model: Any) -> tuple[str, Record]:
    # Types must match exactly, since a subclass would be loaded without its own behaviour.
    model_class = type(model)
    if model_class is Network:
        with model._acquire_exclusive_lock():
            record = serialize_network(model)
        if not np.isfinite(record["parameters"]).all():
            raise ValueError("Cannot save a network whose parameters hold NaN or infinity.")
        return "network", record
    if model_class is Committee:
        if model.weights is None:
            raise ValueError("This committee has no weights to save. Call fit(X, y) first.")
        record = serialize_committee(model)
        if record["weights"].ndim != 2 or not np.isfinite(record["weights"]).all():
            raise ValueError("Cannot save a committee whose weights are not a finite 2-D array.")
        return "committee", record
    for kind, (class_name, _, _) in ESTIMATOR_FORMATS.items():
        if model_class.__name__ == class_name and model_class is getattr(hintfast, class_name):
            return kind, serialize_estimator(kind, model)
    raise TypeError(
        f"model must be a Network, a Committee or a hintfast estimator, got {model_class.__name__}"
        ". For a Learner, save its network; for a pipeline or a subclass, use pickle."
    )


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one. No code is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Network, Committee or estimator
        On the same instruction set, its predictions are bitwise identical to the saved model's.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, not a model, of a newer format, or over 4 GiB.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import hintfast as hf
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     hf.save(hf.Committee(seed=0).fit(*hf.parity(2)), pathlib.Path(directory, "xor.npz"))
    ...     hf.load(pathlib.Path(directory, "xor.npz")).predict([[1, -1]])
    array([-1])
    """
    with Path(path).open("rb") as file:
        try:
            return _read_model(ArchiveReader(file))
        except FileFormatError as error:
            raise ValueError(f"{path} {error}") from None
        except MemoryError, ImportError:
            raise
        except Exception as error:  # the ZIP, JSON and array parsers raise many types
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise ValueError(
                f"{path} is truncated or damaged: {cause[:200].rstrip('.')}. Copy or save it again."
            ) from error


def _read_model(reader: ArchiveReader) -> Any:
    document = reader.document
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise FileFormatError("is not a hintfast model file: another program wrote it.")
    if (version := get_field(document, "version", int)) > FORMAT_VERSION:
        raise FileFormatError(
            f"has format version {version}, which is newer than the {FORMAT_VERSION} that hintfast "
            f"{hintfast.__version__} reads. Upgrade hintfast."
        )
    if version < 1:
        raise ValueError(f"there is no format version {version}")
    kind = get_field(document, "kind", str)
    record = reader.load_arrays(get_field(document, "model", dict), version)
    if kind == "network":
        return deserialize_network(record, version)
    if kind == "committee":
        return deserialize_committee(record)
    if kind in ESTIMATOR_FORMATS:
        return deserialize_estimator(kind, record, version)
    raise ValueError(f"the model has the unknown kind {kind!r}")
