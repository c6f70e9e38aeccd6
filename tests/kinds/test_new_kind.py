"""A kind is one folder and a line in KINDS. All else comes with that."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import fourfold

USE = """
import pickle, fourfold as ff
from fourfold.cli.app import app
from typer.testing import CliRunner

one, other = ff.MatchCounter(), ff.MatchCounter()
one.update(["yes", "no"], ["yes", "maybe"], by={"shop": [1, 2]})
other.update(["a", "b"], ["a", "b"], by={"shop": [2, 1]})
s = pickle.loads(pickle.dumps(one)).merge(other).snapshot()
assert s.metric("accuracy") == 0.75 and s.groups[2].metric("accuracy") == 0.5
assert s.worst_slices()[0].key == 2 and s.check("accuracy > 0.6 for each group").exit_status == 1
assert s.to_dict(level=0.9)["groups"][0]["intervals"]["accuracy"][1] == 1
assert "accuracy by group" in s.to_html() and "Accuracy is 0.7500" in s.explain()

open("rows.csv", "w").write("y,p,shop\\nyes,yes,1\\nno,maybe,2\\na,a,2\\nb,b,1\\n")
assert ff.evaluate("rows.csv", "y", "p", by="shop", matches=True) == s
command = "eval rows.csv --truth y --pred p --by shop --matches --save rows.fourfold"
printed = CliRunner().invoke(app, command, catch_exceptions=False).stdout
assert all(block in printed for block in s.report().split("\\n\\n"))
assert ff.load("rows.fourfold") == s
"""


def test_a_folder_and_a_line(tmp_path):
    package = tmp_path / "fourfold"
    shutil.copytree(Path(fourfold.__file__).parent, package)
    shutil.copytree(Path(__file__).with_name("matches"), package / "kinds" / "matches")
    with (package / "kinds" / "__init__.py").open("a") as kinds:
        kinds.write('KINDS["matches"] = ("MatchCounter", "MatchSnapshot")\n')
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, env=environment, check=True)
