"""The examples in the README and the manual run, and print what they show."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import dyads
from dyads import estimators
from dyads._cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(language):
    found = {p: re.findall(rf"```{language}\n(.*?)```", p.read_text("utf-8"), re.S) for p in PAGES}
    return [pytest.param(blocks, id=name_of(page)) for page, blocks in found.items() if blocks]


@pytest.fixture
def _scratch(tmp_path, monkeypatch):
    """The examples read `examples/`, and some write files."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("blocks", examples("pycon"))
@pytest.mark.usefixtures("_scratch")
def test_python_examples(blocks):
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "page", None, 0)
    outcome = doctest.DocTestRunner(optionflags=FLAGS).run(test)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("blocks", examples("console"))
@pytest.mark.usefixtures("_scratch")
def test_command_examples(blocks):
    for example in "".join(blocks).split("$ dyads ")[1:]:
        command, _, shown = example.partition("\n")
        done = CliRunner().invoke(app, shlex.split(command))
        assert done.exit_code == 0
        assert doctest.OutputChecker().check_output(shown, done.stdout, FLAGS), done.stdout


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)[^):]*\)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"(?m)^::: (\S+)", (ROOT / "docs/api.md").read_text("utf-8")))
    assert {f"{m.__name__}.{name}" for m in (dyads, estimators) for name in m.__all__} <= listed
