"""Execute the Python code blocks of the README and of each manual page, in order."""

import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text()],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_page_code_blocks_run(page, tmp_path, monkeypatch):
    text, module = page.read_text(), types.ModuleType("page")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setitem(sys.modules, "page", module)  # pickle looks classes up in sys.modules
    blocks = list(CODE_BLOCK_PATTERN.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        # Leading newlines make tracebacks show the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        exec(compile(source, page, "exec"), vars(module))
