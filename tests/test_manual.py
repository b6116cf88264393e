"""The README's and the manual's examples run, their links lead somewhere, and their tables match the code."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.results import certification

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text("utf-8")


def commands(page):
    """The proving commands that need nothing but this machine and what came before them on the page."""
    lines = [line.removeprefix(".venv/bin/") for block in blocks(page, "sh") for line in block.splitlines()]
    proving = [line for line in lines if re.match(r"lyapswitch (certify|check|export) ", line)]
    return [shlex.split(line, comments=True)[1:] for line in proving if not re.search(r"dreal|--address|://|\\", line)]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") or commands(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "yaml"):
        if "states:" in block:
            name = re.match(r"# (\S+\.yaml)", block)
            file = Path(name[1] if name else "problem.yaml")
            file.write_text(block, encoding="utf-8")
            assert ls.load(file).modes
    for arguments in commands(page):
        assert main(arguments) == 0, arguments
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert names or commands(page)


@pytest.mark.parametrize("table", [certification.ROUNDS, certification.COUNTEREXAMPLES, certification.SUMMARY])
def test_the_documented_schemas_are_the_real_ones(table):
    assert table.markdown() in (ROOT / "docs/tables.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["api", "gallery"])
def test_a_written_page_is_current(name):
    page = runpy.run_path(str(ROOT / f"docs/write_{name}.py"))["page"]()
    assert page == (ROOT / f"docs/{name}.md").read_text("utf-8"), "run `make docs`"


def test_the_api_reference_is_whole():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in ls.__all__ if f"### `{name}`\n" not in page] == []
    assert re.findall(r"^\| (`.*`) \|  \|$", page, re.M) == [], "these need a docstring, or help"
