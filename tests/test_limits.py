from dataclasses import asdict
from pathlib import Path

import pytest

import fourfold as ff


def test_the_docs_state_every_limit():
    page = (Path(__file__).resolve().parents[1] / "docs" / "limits.md").read_text()
    for name, default in asdict(ff.Limits()).items():
        assert f"| `{name}` | {default:,} |" in page


@pytest.mark.parametrize("limit", [{"cells": 0}, {"cells": 1.5}, {"labels": 2**21}])
def test_an_impossible_limit_is_refused_by_name(limit):
    with pytest.raises(ff.FourfoldError, match=f"Limits.{next(iter(limit))}"):
        ff.Limits(**limit)
