"""Replacement of one or several files, all of them or none."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO

type FileWriter = Callable[[IO[bytes]], object]


def write_files_atomically(writers: Mapping[Path, FileWriter]) -> None:
    """Write each file through its writer. If anything fails, every path is left as it was.

    All contents are synced to temporary files before the first rename. A symbolic link is
    followed and kept, and an existing file keeps its permissions.
    """
    targets = [_resolve_target(path) for path in writers]
    if len(set(targets)) < len(targets):
        raise ValueError(f"Cannot write {list(map(str, writers))}: they link to the same file.")
    with ExitStack() as cleanup:

        def reserve_temporary_path(target: Path) -> Path:
            path = target.with_name(f".hintfast-{os.urandom(8).hex()}.tmp")
            cleanup.callback(path.unlink, missing_ok=True)
            return path

        staged_paths = {target: reserve_temporary_path(target) for target in targets}
        for target, write in zip(targets, writers.values(), strict=True):
            with staged_paths[target].open("xb") as file:
                if target.exists():
                    shutil.copymode(target, staged_paths[target])
                write(file)
                file.flush()
                os.fsync(file.fileno())
        # The last rename commits the whole operation, so only the earlier ones need a backup.
        backup_paths = {
            target: shutil.copy2(target, reserve_temporary_path(target))
            for target in targets[:-1]
            if target.exists()
        }
        try:
            for target, staged_path in staged_paths.items():
                staged_path.replace(target)
        finally:
            replaced = [target for target in targets if not staged_paths[target].exists()]
            if replaced != targets:
                for target in replaced:
                    if target in backup_paths:
                        os.replace(backup_paths[target], target)
                    else:
                        target.unlink()


def _resolve_target(path: Path) -> Path:
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {target}, which is not a regular file. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: its directory does not exist.")
    return target
