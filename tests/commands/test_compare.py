import json
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest
from helpers import ROOT, eventually, same, started, weights_in

import qlearn
from qlab.errors import UserError

SMALL = {"batch": 4, "observe_frames": 200, "games": 2, "cap": 2, "jobs": 1}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]

EDITED = """
import dataclasses, pathlib, qlearn
from qlab.calls import Calls

@dataclasses.dataclass(frozen=True)
class Mine(type(qlearn.RECIPES["fast"])):
    trouble: str = "calm"

def make_learner(settings, *others):
    if settings.trouble == "bug":
        raise KeyError("<b>")
    learner = qlearn.calls.script.make_learner(settings, *others)
    if settings.trouble == "nan":
        learner.agent.network.set_weights([each * float("nan") for each in learner.agent.network.get_weights()])
    return learner

recipes = {"fast": Mine(**dataclasses.asdict(qlearn.RECIPES["fast"]))}
main = Calls(qlearn.calls.script._replace(path=pathlib.Path(__file__), recipes=recipes, make_learner=make_learner)).main
"""

UNGUARDED = f"""
import json, qlearn
arms = {{name: {{"script": "mine.py", "trouble": name}} for name in ("nan", "bug")}}
arms |= {{"wide <i>": {{"gap": 150}}, "brief": {{"frames": 50}}}}
result = qlearn.compare(arms=arms, seeds=1, frames=500, **{SMALL})
wide = result.arms["wide <i>"]
print(json.dumps([{{name: arm.verdict for name, arm in result.arms.items()}}, result.verdict, result._repr_html_(),
    str(wide.runs[0].folder), wide.pooled.frames, str(result.folder)]))
"""


def test_bad_arms_end_no_others_in_a_script_without_a_guard(command, refusal):
    Path("mine.py").write_text(EDITED)
    Path("lab.py").write_text(UNGUARDED)
    with started(program=[sys.executable, "lab.py"], env=os.environ | {"PYTHONPATH": str(ROOT)}) as process:
        output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    verdicts, verdict, table, wide, frames, folder = json.loads(output.splitlines()[-1])
    problems = {"nan": "1 of 1 diverged", "bug": "1 of 1 failed", "brief": "1 of 1 learned nothing"}
    assert verdicts == problems | {"wide <i>": ""}
    assert verdict.startswith("No verdict")
    assert "KeyError: '<b>' (line 11)" in verdict
    assert "<b>" not in table and "<i>" not in table
    assert qlearn.evaluate(wide, games=2, cap=2, seed=1, gap=150).frames == frames

    assert not Path("model.h5").exists()
    assert "shipped" in command("-m", "Eval", "--games", 1, "--cap", 1)[1]
    assert "no run" in refusal("-m", "Train", "--resume")
    assert "1 of 1 diverged" in Path(folder, "report.html").read_text("utf-8")


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_it_stops_goes_on_and_reuses_only_what_fits(command, refusal):
    flags = ["-m", "Compare", "--vary", "hide-ground=false", "--seeds", 1, "--frames", 1500, *FLAGS]
    with started(*flags, "--checkpoint-seconds", 0.1) as process:
        stopped = eventually(lambda: next(Path().glob("runs/*/*/seed-1/checkpoint.h5"), None)).parent
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    assert "1 of 1 not finished" in output
    go_on = shlex.split(output.split("Go on: ")[1])
    go_on = go_on[go_on.index("-m") :]

    status, output, _ = command(*go_on, "--seeds", 2)
    assert status == 0
    assert "2 to train" in output
    alone = qlearn.train(frames=1500, seed=1, batch=4, observe_frames=200, hide_ground=False, dir="alone")
    assert same(weights_in(stopped / "latest.h5"), weights_in(alone.folder / "latest.h5"))
    assert "2 done before, none to train" in command(*go_on, "--seeds", 2)[1]

    with open(stopped / "script.py", "a") as script:
        script.write("# edited")
    assert "differs in script" in refusal(*go_on)
    status, output, _ = command(*go_on, "--frames", 50)
    assert "set aside" in output
    assert "1 to train" in output
    assert (stopped / "model.h5").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "something to vary"),
        ("--vary discount", "a name and its values"),
        ("--vary discount=0.5,", "a name and its values"),
        ("--vary discount=0.5,2", "discount=2: --discount must be"),
        ("--vary discount=0.5,high", "--discount must be"),
        ("--vary discont=0.5,0.9", "Did you mean discount?"),
        ("--vary discount=0.5,0.50", "are the same"),
        ("--vary discount=0.5,0.9 --discount 0.7", "both given and varied"),
        ("--vary seed=1,2", "--seeds"),
        ("--vary recipe=fast,slow", "must be one of"),
        ("--vary recipe=fast,classic", "has no end"),
        ("--vary script=missing.py", "Cannot read the script"),
        ("--vary script=.", "Cannot read the script"),
        ("--vary script=broken.py", "SyntaxError"),
        ("--vary script=empty.py", "not a copy of qlearn.py"),
        ("--vary model=none,missing.h5", "missing.h5"),
        ("--vary assets=none,missing", "missing"),
        ("--vary batch=1,2,3 --vary gap=100,110,120 --seeds 100", "900 runs"),
        ("--vary batch=1,2 --dir empty.py", "Cannot write"),
    ],
)
def test_mistakes_are_refused_before_anything_trains(refusal, flags, message):
    Path("broken.py").write_text("def")
    Path("empty.py").touch()
    assert message in refusal("-m", "Compare", *flags.split())
    assert sorted(os.listdir()) == ["broken.py", "empty.py"]


@pytest.mark.parametrize(
    ("vary", "keywords"),
    [({"discount": 0.5}, {}), (["discount"], {}), ({"batch": [1]}, {"seeds": 0}), ({"batch": [1]}, {"baseline": "x"})],
)
def test_mistakes_in_the_call(vary, keywords):
    with pytest.raises(UserError):
        qlearn.compare(vary, **keywords)
    assert not os.listdir()
