"""The public .pxd files."""

import re
import sys
from pathlib import Path

import pytest

import hintfast as hf
from tests.c.cython_consumer import build_and_run_extension

PACKAGE = Path(hf.__file__).parent


@pytest.mark.skipif(sys.platform != "linux", reason="libhintfast is built on Linux")
def test_example_extension(tmp_path):
    build_and_run_extension(PACKAGE, tmp_path)


def test_c_api_declares_what_the_header_does():
    """Word for word, once each language's own punctuation is taken away."""
    header = re.sub(r"(?s)/\*.*?\*/|#[^\n]*", "", (PACKAGE / "include/hintfast.h").read_text())
    header = re.sub(r"\} \w+;|(?<=\()void(?=\))| = 1| = [48]", "", header)
    header = re.sub(r"(struct \w+) \w+;", r"\1", header).replace(", *box", " const double *box")
    pxd = (PACKAGE / "c_api.pxd").read_text().replace("noexcept nogil", "")
    words = [re.findall(r"\w+|\*", text[text.index("typedef") :]) for text in (header, pxd)]
    assert words[0] == [word.replace("ctypedef", "typedef") for word in words[1]]
