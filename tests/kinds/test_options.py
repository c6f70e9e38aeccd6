"""An option that is declared once reaches the counters, `evaluate` and the commands."""

import inspect

import pytest
from typer.main import get_command

import fourfold as ff
from fourfold.cli.app import app
from fourfold.kinds import KINDS
from fourfold.kinds.loading import kind_named
from fourfold.kinds.options import options_of

COMMANDS = {"confusion": "eval", "multilabel": "eval", "paired": "compare"}
TABLE = {"y": [0, 1, 1], "a": [0, 1, 0], "b": [0, 1, 1]}


def defaults(function):
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def flags_of(command):
    return {parameter.name for parameter in get_command(app).commands[command].params}


@pytest.mark.parametrize("kind", KINDS)
def test_a_kinds_options_reach_its_counter_evaluate_and_its_command(kind):
    declared = defaults(options_of(kind))
    assert defaults(getattr(ff, KINDS[kind][0])) == declared
    assert declared.keys() <= defaults(ff.evaluate).keys()
    assert declared.keys() <= flags_of(COMMANDS.get(kind, "eval"))


@pytest.mark.parametrize("kind", KINDS)
def test_every_setting_is_saved(kind):
    later = {"invalid": "miss", "names": {0: "O"}, "exclude": [0]}
    given = options_of(kind)().settings() | later
    given |= {"score_type": "logit", "curves": False} if "curves" in given else {}
    assert given.keys() <= kind_named(kind).settings(ff.Limits(), **given).to_state().keys()


def test_watch_takes_the_counters_options_but_for_the_shapes_of_arrays():
    assert defaults(options_of("confusion")).keys() - flags_of("watch") == {"flatten", "class_axis"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"separator": "|"}, "separator= is for several labels a row. Set multilabel=True"),
        ({"multilabel": True, "positive": 1}, "With multilabel=True there is no use for positive="),
        ({"paired": True, "separator": "|"}, "With paired=True there is no use for separator="),
        ({"paired": True, "multilabel": True}, "different kinds of count"),
        ({"paired": True}, "A comparison needs two models"),
    ],
)
def test_an_option_that_a_kind_has_no_use_for_is_refused(options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.evaluate(TABLE, "y", "a", **options)


def test_another_kinds_option_may_be_given_its_default():
    assert ff.evaluate(TABLE, "y", ["a", "b"], paired=True, top_k=None, multilabel=False).fixed == 1
    with pytest.raises(TypeError, match="unexpected keyword argument 'treshold'"):
        ff.evaluate(TABLE, treshold=0.5)
