"""Reports, pages and the command line's output are as recorded."""

import difflib

import pytest
from golden import cases


@pytest.mark.parametrize("name", cases.CASES)
def test_output_is_as_recorded(name):
    if name.endswith("prometheus"):
        pytest.importorskip("prometheus_client")
    recorded = (cases.FOLDER / f"{name}.txt").read_bytes().decode()
    found = cases.output(name)
    if found == recorded:
        return
    if ("intervals" in name or "paired" in name) and not cases.resampling_is_as_recorded():
        pytest.skip("the intervals were recorded with another stream of NumPy's generator")
    diff = difflib.unified_diff(
        recorded.split("\n"), found.split("\n"), f"expected/{name}.txt", "now", lineterm="", n=2
    )
    advice = f"If this is meant, run: python tests/golden/cases.py {name}"
    pytest.fail("\n".join([*diff, "", advice]), pytrace=False)


def test_every_recorded_file_has_a_case():
    recorded = {path.stem for path in cases.FOLDER.iterdir()}
    assert recorded == {*cases.CASES, "numpy-stream"}
