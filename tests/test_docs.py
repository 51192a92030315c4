"""The examples in the README and the manual run, and print what they show."""

import doctest
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dyads._cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def examples(language):
    found = {
        p.name: re.findall(rf"```{language}\n(.*?)```", p.read_text("utf-8"), re.S) for p in PAGES
    }
    return [pytest.param(blocks, id=name) for name, blocks in found.items() if blocks]


@pytest.mark.parametrize("blocks", examples("pycon"))
def test_python_examples(blocks, monkeypatch):
    monkeypatch.chdir(ROOT)
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "page", None, 0)
    outcome = doctest.DocTestRunner(optionflags=FLAGS).run(test)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("blocks", examples("console"))
def test_command_examples(blocks, monkeypatch):
    monkeypatch.chdir(ROOT)
    for example in "".join(blocks).split("$ dyads ")[1:]:
        command, _, shown = example.partition("\n")
        done = CliRunner().invoke(app, shlex.split(command))
        assert done.exit_code == 0
        assert doctest.OutputChecker().check_output(shown, done.stdout, FLAGS), done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)[^):]*\)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
