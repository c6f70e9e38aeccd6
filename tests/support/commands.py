"""Running the command line in this process."""

import json

from typer.testing import CliRunner

from fourfold.cli.app import app


def run(*arguments, input=None):
    """The result, with `exit_code`, `stdout` and `stderr`. A traceback fails the test."""
    return CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)


def run_json(*arguments, input=None):
    result = run(*arguments, "--format", "json", input=input)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)
