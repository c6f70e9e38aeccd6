"""The code in the README and the docs runs as written."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import fourfold as ff

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n+)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"^```\n\n```text\n(.*?)^```$", re.MULTILINE | re.DOTALL)
HEAVY = re.compile(
    r"^(from|import) (fourfold\.)?(torch|lightning|transformers|dask|pyspark|jax)", re.M
)


def steps_of(page):
    """Python source for each block that runs, where a shell block is one that calls fourfold."""
    for skipped, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if skipped:
            continue
        if language == "python":
            yield code
        elif language == "sh" and code.startswith("fourfold"):
            yield f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)\n"


def case(page):
    heavy = any(HEAVY.search(step) for step in steps_of(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.integration] * heavy)


def run(source, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "page.py").write_text(source, encoding="utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg", "PYTHONUNBUFFERED": "1"}
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [case(page) for page in PAGES if any(steps_of(page))])
def test_the_code_runs(page, tmp_path):
    output = run("\n".join(steps_of(page)), tmp_path)
    printed = {" ".join(line.split()) for line in output.splitlines()}
    shown = "".join(OUTPUT.findall(page.read_text(encoding="utf-8"))).splitlines()
    assert [line for line in shown if " ".join(line.split()) not in {*printed, "..."}] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    """`make docs` checks their anchors, but does not see those that leave the docs."""
    for target in re.findall(r"\]\((?!https?:|#)([\w./-]+)[#)]", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: fourfold\.(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.M)
    assert set(ff.__all__) - set(listed) == set()


def module_with_examples(path):
    name = ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    return pytest.param(
        name, marks=[pytest.mark.integration] * bool(HEAVY.search(f"import {name}"))
    )


SOURCES = sorted((ROOT / "src").rglob("*.py"))


@pytest.mark.parametrize(
    "name", [module_with_examples(path) for path in SOURCES if b">>> " in path.read_bytes()]
)
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(import_module(name))
    assert results.attempted and not results.failed
