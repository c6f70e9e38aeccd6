"""Slips that someone makes on a first day, and what fourfold says to them."""

import pytest
from support.commands import run

import fourfold as ff


@pytest.mark.parametrize(
    ("cell", "warned"), [("cat|dog", True), ('"dog, cat"', True), ('"cat, tabby"', False)]
)
def test_tags_that_were_counted_as_one_class_get_a_warning(cell, warned):
    result = run("eval", "-", input=f"label,pred\n{cell},cat\ndog,dog\n")
    assert result.exit_code == 0
    assert ("set --multilabel" in result.stderr) == warned


@pytest.mark.parametrize("kind", [ff.ConfusionCounter, ff.PairedCounter, ff.Monitor])
def test_a_wrong_keyword_names_the_class_that_was_called(kind):
    with pytest.raises(TypeError, match=rf"^{kind.__name__}\W.*'num_classes'"):
        kind(num_classes=3)
