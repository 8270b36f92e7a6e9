"""`export_c`."""

import os
import re
from pathlib import Path

from hintfast.export.header import generate_header
from hintfast.export.model import create_export_model
from hintfast.export.names import check_export_name
from hintfast.export.source import check_exportable, estimate_stack_bytes, generate_source
from hintfast.storage.atomic_write import write_files_atomically

# The start of each file that any release exported, by suffix.
SIGNATURES = {
    ".c": r'/\* A model exported by hintfast \S+ [^\n]*\n#include "{name}\.h"',
    ".h": r"/\* A model exported by hintfast\. Compile {name}\.c ",
}
MAX_SIGNATURE_BYTES = 1024


def export_c(
    model: object, directory: str | os.PathLike[str], name: str = "model"
) -> tuple[Path, Path]:
    """Write a model as C99 that needs no heap and no library but libm.

    The header declares ``void NAME_predict(const double *x, double *y)`` for one row in the
    user's units and, except for committees, ``void NAME_jacobian(const double *x, double
    *jacobian)``. Its first comment lists the inputs, the codes of categories and the outputs.

    Parameters
    ----------
    model : Network, Committee or fitted estimator
        With at most 4,194,304 parameters.
    directory : path
        It is created if it does not exist. An earlier export with the same name is replaced:
        both files or, after an error, neither.
    name : str
        A C identifier: the stem of the files and the prefix of the functions.

    Returns
    -------
    source, header : Path
        ``NAME.c`` and ``NAME.h``.

    Raises
    ------
    FileExistsError
        If either path exists and is not an earlier export with this name.

    Examples
    --------
    >>> import tempfile
    >>> import hintfast as hf
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     source, header = hf.export_c(hf.Network([3, 8, 1]), directory, name="drag")
    ...     "void drag_predict(const double *x, double *y);" in header.read_text()
    True
    """
    check_export_name(name)
    export_model = create_export_model(model)
    check_exportable(export_model)
    source_path, header_path = Path(directory, f"{name}.c"), Path(directory, f"{name}.h")
    for path in source_path, header_path:
        if path.exists(follow_symlinks=False) and not _is_earlier_export(path):
            raise FileExistsError(
                f"{path} exists, and export_c did not write it. Move it, or pass another "
                "directory or name."
            )
    source = generate_source(export_model, name).encode()
    header = generate_header(export_model, name, estimate_stack_bytes(export_model)).encode()
    Path(directory).mkdir(parents=True, exist_ok=True)
    write_files_atomically(
        {header_path: lambda file: file.write(header), source_path: lambda file: file.write(source)}
    )
    return source_path, header_path


def _is_earlier_export(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        signature = SIGNATURES[path.suffix].format(name=path.stem)
        return re.match(signature.encode(), file.read(MAX_SIGNATURE_BYTES)) is not None
