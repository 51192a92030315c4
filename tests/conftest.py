import os
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import dyads
from dyads._completion import observed
from dyads._kernels import threads
from dyads._matrices import dense, sparse
from dyads._outofcore import arrays, chunked
from dyads._report import page
from dyads._svd import plan

# The same examples on every run. `--hypothesis-profile=search` tries many new ones instead.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "search", settings.get_profile("seeded"), derandomize=False, max_examples=1000
)
settings.load_profile("seeded")
# Hypothesis also draws the constants that it finds in whichever modules of ours are loaded. The
# examples would then depend on how the tests are dealt to the workers.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture
def kernels(monkeypatch):
    """Send even the smallest matrices through the kernels and the threads."""
    for module in dense, chunked, observed:
        monkeypatch.setattr(module, "COMPILED_CELLS", 1)
    monkeypatch.setattr(sparse, "COMPILED_ENTRIES", 1)
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 16)
    monkeypatch.setattr(plan, "ROUGH_COLUMNS", 32)


@pytest.fixture
def twenty_cells_at_once(monkeypatch):
    """Write even the smallest arrays in several blocks."""
    monkeypatch.setattr(arrays, "CELLS_AT_ONCE", 20)


@pytest.fixture
def no_plots(monkeypatch):
    """Reports without their plots, which are slow and have tests of their own."""
    monkeypatch.setattr(page, "plots_of", lambda result: {})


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


@pytest.fixture
def load(tmp_path):
    """Save text or bytes as a file, and read it."""

    def load(text, name="t.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return dyads.read(tmp_path / name, **options)

    return load
