"""--help is in plain words, and lists every flag."""

import re

import pytest
from support.commands import run
from typer.main import get_command

from fourfold.cli.app import app

COMMANDS = get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_every_flag_and_no_python(name):
    text = run(name, "--help").stdout
    assert re.match(rf"Usage: \S+ {name} \[?[A-Z]+(\.\.\.)?\]? \[OPTIONS\]\n", text)
    assert not re.search(r"<(bool|str|int|float|list|path)|[{}`]|None:", text)
    flags = {x for flag in COMMANDS[name].params for x in (*flag.opts, *flag.secondary_opts)}
    assert {x for x in flags if x[0] == "-"} <= set(re.findall(r"--[\w-]+", text))


def test_an_example_can_be_copied_from_one_line():
    lines = run("compare", "--help").stdout.splitlines()
    assert "  fourfold compare old.csv new.csv --truth label --pred prediction" in lines


def test_a_command_with_no_arguments_shows_its_help():
    assert "--truth COL" in run("eval").output
