"""The container format: an uncompressed ZIP of one JSON document and the arrays that it names."""

import io
import json
import math
import os
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.records import FileFormatError, Record
from hintfast.storage.atomic_write import write_files_atomically

DOCUMENT_NAME = "model.json"
MAX_FILE_BYTES = 4 << 30
MAX_DOCUMENT_BYTES = 64 << 20
MAX_HEADER_BYTES = 1024
SIZE_LIMITS = "A model file may take 4 GiB, of which 64 MiB for its JSON document."
ZIP_SIGNATURE = b"PK\3\4"

# Version 1 refers to an array by its bare entry name, under these keys.
VERSION_1_ARRAY_KEYS = frozenset(
    {"parameters", "weights", "center", "scale", "low", "high", "classes"}
    | {"first", "one_hot", "origin", "slope", "softness", "missing"}
    | {"discrete", "group", "group_signs", "rates", "signs", "steps", "errors", "visits"}
)


def write_archive(path: Path, document: Record) -> None:
    """Write `document` atomically. Each array becomes an entry, named by {"array": NAME}."""
    arrays: dict[str, NDArray[Any]] = {}

    def convert_to_json(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A model file holds numbers and text, and cannot hold {value!r}.")
        if value.dtype.kind in "OT":
            return value.tolist()
        name = f"{len(arrays)}.npy"
        arrays[name] = np.asarray(value, value.dtype.newbyteorder("<"), order="C")
        return {"array": name}

    text = json.dumps(document, default=convert_to_json).encode()
    array_bytes = sum(array.nbytes + MAX_HEADER_BYTES for array in arrays.values())
    file_bytes = MAX_HEADER_BYTES + len(text) + array_bytes
    if len(text) > MAX_DOCUMENT_BYTES or file_bytes > MAX_FILE_BYTES:
        raise ValueError(f"The model is too large to save, at {file_bytes:,} bytes. {SIZE_LIMITS}")
    write_files_atomically({path: lambda file: _write_entries(file, text, arrays)})


def _write_entries(file: IO[bytes], text: bytes, arrays: dict[str, NDArray[Any]]) -> None:
    # A new ZipInfo has a fixed timestamp, so one model always gives the same bytes.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT_NAME), text)
        for name, array in arrays.items():
            info = zipfile.ZipInfo(name)
            info.file_size = array.nbytes + MAX_HEADER_BYTES
            with archive.open(info, "w") as entry:
                header = np.lib.format.header_data_from_array_1_0(array)
                np.lib.format.write_array_header_1_0(entry, header)
                entry.write(array.reshape(-1).view(np.uint8).data)


class ArchiveReader:
    """A reader that checks every declared size, so memory use is proportional to the file's size.

    Attributes
    ----------
    document : JSON value
        The parsed document, whose array references `load_arrays` resolves.
    """

    def __init__(self, file: IO[bytes]) -> None:
        file_bytes = os.fstat(file.fileno()).st_size
        if file_bytes > MAX_FILE_BYTES:
            raise FileFormatError(f"is too large, at {file_bytes:,} bytes. {SIZE_LIMITS}")
        if not ZIP_SIGNATURE.startswith(file.read(len(ZIP_SIGNATURE))):
            raise FileFormatError(
                "is not a hintfast model file. Load only what hintfast.save wrote."
            )
        self._archive = zipfile.ZipFile(file)
        self._unread_entries = {info.filename: info for info in self._archive.infolist()}
        if DOCUMENT_NAME not in self._unread_entries:
            raise FileFormatError(
                f"is not a hintfast model file: it is a ZIP archive without {DOCUMENT_NAME}."
            )
        entries = self._unread_entries.values()
        declared_bytes = sum(max(info.file_size, info.compress_size) for info in entries)
        document_bytes = self._unread_entries[DOCUMENT_NAME].file_size
        if declared_bytes > MAX_FILE_BYTES or document_bytes > MAX_DOCUMENT_BYTES:
            raise FileFormatError(f"declares contents that are too large. {SIZE_LIMITS}")
        if any(info.compress_type != zipfile.ZIP_STORED for info in entries):
            raise FileFormatError("has compressed entries, which hintfast.save never writes.")
        if declared_bytes > file_bytes:
            raise ValueError(
                f"its entries declare {declared_bytes:,} bytes, but it has {file_bytes:,}"
            )
        self.document = json.loads(self._read_entry(DOCUMENT_NAME))

    def load_arrays(self, node: Any, version: int) -> Any:
        """Return a copy of the JSON value `node` with a read-only array for each reference."""
        if isinstance(node, list):
            return [self.load_arrays(item, version) for item in node]
        if not isinstance(node, dict):
            return node
        if node.keys() == {"array"}:
            return self._read_array(node["array"])
        return {
            key: self._read_array(value)
            if version == 1 and key in VERSION_1_ARRAY_KEYS and isinstance(value, str)
            else self.load_arrays(value, version)
            for key, value in node.items()
        }

    def _read_entry(self, name: str) -> bytes:
        """Read an entry and check its CRC. Only once, or a small file could repeat one array."""
        return self._archive.read(self._unread_entries.pop(name))

    def _read_array(self, name: str) -> NDArray[Any]:
        content = self._read_entry(name)
        header = io.BytesIO(content[:MAX_HEADER_BYTES])
        np.lib.format.read_magic(header)
        shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(header)
        if is_fortran_order or dtype.kind not in "biufSUMm" or not dtype.itemsize:
            raise ValueError(f"the array {name} has the wrong type or order, {dtype}")
        data_bytes = len(content) - header.tell()
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != data_bytes:
            raise ValueError(
                f"the array {name} declares the shape {shape}, but has {data_bytes:,} bytes"
            )
        values = np.frombuffer(content, dtype, offset=header.tell()).reshape(shape)
        return values.astype(dtype.newbyteorder("="), copy=False)
