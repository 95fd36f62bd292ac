"""The manual's code runs, and its links lead somewhere."""

import ast
import re
import subprocess
import sys

import pytest

from tests.support.docs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```python( fragment)?\n(.*?)^```", re.MULTILINE | re.DOTALL)

RUNNER = """
import ast, asyncio, inspect, sys
names = {"__name__": "__main__"}
with asyncio.Runner() as runner:
    for block in sys.argv[1:]:
        result = eval(compile(block, "block", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(result):
            runner.run(result)
"""


@pytest.mark.parametrize("page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.name)
def test_a_pages_code_runs_in_order(page, tmp_path):
    blocks = FENCE.findall(page.read_text())
    for _, code in blocks:
        compile(code, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    runnable = [code for is_fragment, code in blocks if not is_fragment]
    ended = subprocess.run([sys.executable, "-c", RUNNER, *runnable], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.is_file() else []
            anchors = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
