import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def kernels(monkeypatch):
    """Send even the smallest matrices through the kernels and the threads."""
    monkeypatch.setattr("dyads._matrices.dense.COMPILED_CELLS", 1)
    monkeypatch.setattr("dyads._matrices.sparse._COMPILED_ENTRIES", 1)
    monkeypatch.setattr("dyads._kernels.threads._WORK_PER_THREAD", 16)


@pytest.fixture
def python(tmp_path):
    """Run a program in a new interpreter, and return what it printed."""

    def run(program, **environment):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(program)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | environment,
            timeout=240,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
