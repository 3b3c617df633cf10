import ast
import graphlib
import os
from pathlib import Path

import pytest
from helpers import ROOT, started

import qlearn
from qlab import cli


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-m Fly", "invalid choice"),
        ("-m Run --modle x", "--modle"),
        ("-m Run --resume", "does not apply"),
        ("-m Eval --no-smooth", "--no-smooth does not apply"),
        ("-m Eval --model a --model b", "one --model"),
        ("-m Train --discount 2", "--discount"),
        ("-m Train --minutes nan", "--minutes"),
        ("-m Train --resume", "no run"),
        ("-m Eval --games 0", "--games"),
        ("-m Run --record model.h5", ".gif"),
        ("-m Run --record nowhere/a.gif", "no folder"),
        ("-m Play", "needs a window"),
        ("-m Report --dir .", "holds no run"),
    ],
)
def test_mistakes_leave_nothing_behind(refusal, flags, message):
    assert message in refusal(*flags.split())
    assert not os.listdir()


def test_no_flag_takes_an_empty_value_or_an_absurd_one(refusal):
    actions = [action for action in cli.build_parser(qlearn.calls.script)._actions if action.nargs != 0]
    assert len(actions) > 30
    for action in actions:
        flag = action.option_strings[-1]
        mode = {"--record": "Run", "--old-frames": "Run", "--vary": "Compare"}.get(flag, "Train")
        for value in "", "9" * 400:
            assert refusal("-m", mode, flag, value).startswith("Error: ")


@pytest.mark.parametrize(
    "flags", ["Train --dir", "Train --resume --dir", "Report --dir", "Eval --model", "Run --assets"]
)
def test_a_path_through_a_file_is_named(refusal, flags):
    Path("file").touch()
    assert "file" in refusal("-m", *flags.split(), "file/inside")


def test_help_does_not_load_tensorflow():
    with started("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}) as process:
        output, imports = process.communicate()
    assert "--discount" in output
    assert "numpy" in imports
    assert "tensorflow" not in imports


def test_imports_go_one_way():
    paths = [ROOT / "qlearn.py", *ROOT.glob("qlab/**/*.py"), *ROOT.glob("game/*.py")]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    graph = {}
    for name, path in modules.items():
        imported = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                base = getattr(node, "module", None)
                imported |= {base, *(f"{base}.{each.name}" if base else each.name for each in node.names)}
        graph[name] = imported & modules.keys()
        tops = {each.split(".")[0] for each in imported if each}
        assert "qlearn" not in tops
        assert not (name.startswith("game") and tops & {"qlab", "tensorflow", "keras"}), name
    graphlib.TopologicalSorter(graph).prepare()  # raises on a circle
