"""`export_c` replaces only its own files, both or neither, and rejects names that collide."""

import os
import re
import resource
import signal
from pathlib import Path

import pytest

import hintfast as hf
from tests.c.building import CC, run

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
# The first lines of what release 0.1.0 exported under the name "model".
OLD_EXPORT = {
    "model.c": "/* A model exported by hintfast 0.1.0. Its header describes the functions. */\n"
    '#include "model.h"\n',
    "model.h": "/* A model exported by hintfast. Compile model.c as C99 or later, and link with "
    "libm.\n",
}


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def export_network(directory, input_count=2, name="model"):
    return hf.export_c(hf.Network([input_count, 32, 32, 1], seed=0), directory, name)


@pytest.mark.parametrize("content", ["/* firmware */", "", "int x;\n" + OLD_EXPORT["model.c"]])
@pytest.mark.parametrize("file_name", OLD_EXPORT)
def test_one_foreign_file_keeps_both(tmp_path, file_name, content):
    export_network(tmp_path)
    (tmp_path / file_name).write_text(content)
    before = read_directory(tmp_path)
    with pytest.raises(FileExistsError, match=file_name):
        export_network(tmp_path, 3)
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_earlier_exports_are_replaced(tmp_path, newline):
    export_network(tmp_path / "expected", 3)
    (directory := tmp_path / "output").mkdir()
    for file_name, text in OLD_EXPORT.items():
        (directory / file_name).write_text(text, newline=newline)
    for input_count in 2, 3:
        export_network(directory, input_count)
    assert read_directory(directory) == read_directory(tmp_path / "expected")


@pytest.mark.parametrize("target", ["firmware.c", "other.c", "missing.c", "."])
def test_link_to_anything_but_this_export_raises(tmp_path, target):
    export_network(tmp_path, name="other")
    (tmp_path / "firmware.c").write_text("/* firmware */")
    before = read_directory(tmp_path)
    (tmp_path / "model.c").symlink_to(target)
    with pytest.raises(FileExistsError):
        export_network(tmp_path)
    (tmp_path / "model.c").unlink()
    assert read_directory(tmp_path) == before


def test_link_to_this_export_is_kept_and_its_target_replaced(tmp_path):
    targets = export_network(tmp_path / "targets")
    for target in targets:
        (tmp_path / target.name).symlink_to(target)
    assert all(path.is_symlink() for path in export_network(tmp_path, 3))
    assert "MODEL_INPUTS 3" in targets[1].read_text()


def test_full_disk_keeps_the_previous_export(tmp_path):
    export_network(tmp_path)
    before, limits = read_directory(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))  # enough for the header only
    try:
        with pytest.raises(OSError, match="too large"):
            export_network(tmp_path, 3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("failing_call", [1, 2])
@pytest.mark.parametrize("has_previous_export", [False, True])
def test_failed_rename_is_rolled_back(
    tmp_path, monkeypatch, has_previous_export, failing_call, error
):
    if has_previous_export:
        export_network(tmp_path)
    before, replace, calls = read_directory(tmp_path), os.replace, []

    def replace_or_fail(*paths):
        calls.append(paths)
        if len(calls) == failing_call:
            raise error
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    with pytest.raises(error):
        export_network(tmp_path, 3)
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize(
    "name",
    [
        *("", "2x", "a-b", "../x", "x\n", "é", "int", "_X", "_x"),
        *("math", "Math", "error", "malloc", "search", "immintrin"),
        *("hf", "HF", "hf_committee", "hintfast"),
    ],
)
def test_invalid_or_colliding_name_raises(tmp_path, name):
    with pytest.raises(ValueError, match="name is"):
        export_network(tmp_path, name=name)
    assert not list(tmp_path.iterdir())


def test_every_header_that_a_c_program_includes_indirectly_is_rejected(tmp_path):
    headers = "stdio stdlib string math pthread unistd signal time fcntl netdb"
    (program := tmp_path / "main.c").write_text(
        "".join(f"#include <{header}.h>\n" for header in headers.split())
    )
    dependencies = run(*CC.split(), "-D_GNU_SOURCE", "-M", program)
    names = set(re.findall(r"/include/(\w+)\.h", dependencies))
    assert names
    for name in names:
        with pytest.raises(ValueError, match="name is"):
            export_network(tmp_path, name=name)


@pytest.mark.parametrize("fixture", ["classifier", "committee_classifier"])
def test_no_name_can_collide_with_an_internal_identifier(tmp_path, fixture):
    source, _ = hf.export_c(hf.load(FIXTURE_DIRECTORY / "version_1" / f"{fixture}.npz"), tmp_path)
    suffixes = "predict|jacobian|code|input_names|output_names|INPUTS|OUTPUTS|H_INCLUDED"
    assert set(re.findall(rf"(\w+)_(?:{suffixes})\b", source.read_text())) <= {"model", "MODEL"}
