"""Running the commands in this process."""

import json

from typer.testing import CliRunner

from dyads._cli.app import app


def run(*arguments, text=None):
    """`text` is the standard input."""
    return CliRunner().invoke(app, list(map(str, arguments)), input=text, catch_exceptions=False)


def command(*arguments, status=0, text=None):
    """What a command prints: its JSON, or else its message."""
    done = run(*arguments, "--json", text=text)
    assert done.exit_code == status, done.stderr
    return done.stderr if status else json.loads(done.stdout)
