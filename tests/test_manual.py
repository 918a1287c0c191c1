"""Run every code block of the manual: each page in order, in one empty folder and one namespace."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import crnlang
from support.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python|crn)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")


def text_of(page):
    return page.read_text(encoding="utf-8")


def run_shell(code):
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["crnlang"] and not re.search(r"[|<>$]|\*\.", line):
            outcome = run(*words[1:])  # In this process, which has already imported everything.
            assert outcome.status == 0, f"{line}\n{outcome.err}"
        else:
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": path})


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(text_of(p))], ids=lambda p: p.name
)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in BLOCK.findall(text_of(page)):
        if language == "sh":
            run_shell(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            crnlang.parse(code)
            # A model whose first line is a comment with a file's name is there for later blocks.
            if name := re.match(r"# (\w+\.crn)\n", code):
                Path(name[1]).write_text(code, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in LINK.findall(re.sub(r"(?s)```.*?```|`.*?`", "", text_of(page))):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_ci_runs_the_readme_s_test_command():
    (command,) = [line for line in text_of(ROOT / "README.md").splitlines() if "bin/pytest" in line]
    assert command in text_of(ROOT / ".ci/run")
