"""The notebook and every Python block of the docs run, on budgets that are cut down from here."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import nbformat
import pytest
from helpers import ROOT, SHIPPED
from nbclient import NotebookClient

NOTEBOOK = ROOT / "classroom.ipynb"
MOST = {"frames": 2_400, "games": 2, "cap": 2, "seeds": 1, "total_timesteps": 200}  # just enough frames to learn from
SHORTEST_FLIGHT = 20


def shrunk(code):
    def cut(match):
        is_flight = "watch(" in code[: match.start()].rpartition("\n")[2]
        return f"{match[1]}={min(int(match[2]), SHORTEST_FLIGHT if is_flight else MOST[match[1]])}"

    return re.sub(rf"\b({'|'.join(MOST)})=(\d[\d_]*)", cut, code)


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def like_a_checkout(clean_surroundings, monkeypatch):
    shutil.copy(SHIPPED, ".")
    shutil.copy(ROOT / "qlearn.py", ".")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


def test_the_notebook_is_stored_without_outputs():
    cells = nbformat.read(NOTEBOOK, 4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_the_notebook_runs():
    notebook = nbformat.read(NOTEBOOK, 4)
    for cell in notebook.cells:
        cell.source = shrunk(cell.source)
    NotebookClient(notebook, timeout=600).execute()
    shown = str([output.get("data") for cell in notebook.cells for output in cell.get("outputs", ())])
    assert "image/gif" in shown
    assert "<table>" in shown
    assert "image/png" in shown


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if python_blocks(page)],
    ids=lambda page: page.name,
)
def test_the_blocks_of_a_page_run_in_order(page):
    blocks = python_blocks(page)
    runnable = [block for block in blocks if "stable_baselines3" not in block or find_spec("stable_baselines3")]
    with open("page.py", "w", encoding="utf-8") as script:
        script.write("\n".join(map(shrunk, runnable)))
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, errors="replace", timeout=600)
    assert done.returncode == 0, done.stderr
    if len(runnable) < len(blocks):
        pytest.skip("the other blocks ran, but those that need stable_baselines3 did not")
