"""Each solution in docs/exercises.md is applied to a copy of the script, which then has to do all that users call."""

import importlib.util
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, same, weights_in

import qlearn
from bench.exercises import solutions, solve
from qlab.training.supervisor import Supervisor

BRIEFLY = {"recipe": "textbook", "pooled": True, "parallel_games": 4, "batch": 4, "observe_frames": 100, "seed": 1}
BRIEFLY |= {"frames": 400, "target_every": 10, "dir": "run"}


def load(path, monkeypatch):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    monkeypatch.setitem(sys.modules, path.stem, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def unedited(tmp_path_factory):
    return weights_in(qlearn.train(**BRIEFLY | {"dir": tmp_path_factory.mktemp("run")}, copy_here=False).folder)


@pytest.mark.parametrize("title", solutions())
def test_a_solution_trains_stops_resumes_and_plays_anywhere(title, monkeypatch, command, unedited):
    edited, record_round = load(solve(title, Path.cwd()), monkeypatch), Supervisor.record_round

    def ctrl_c_halfway(self, *rest):
        record_round(self, *rest)
        if self.learner.updates == 20:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Supervisor, "record_round", ctrl_c_halfway)
    assert not edited.train(**BRIEFLY).finished
    run = edited.train(resume=True, dir="run")
    assert run.finished
    assert len(weights_in("run")) != len(unedited) or not same(weights_in("run"), unedited)

    states = np.random.default_rng(0).integers(0, 256, (3, 4, 80, 80), np.uint8)
    authors = edited.build_network(edited.Recipe(pooled=True))
    authors.set_weights(weights_in("run"))
    agent = qlearn.load_agent("run")
    np.testing.assert_allclose(agent.q_values(states), authors(agent.inputs(states)), rtol=1e-4, atol=1e-6)
    assert command("-m", "Run", "--model", "run", "--headless", "--frames", 10)[0] == 0
    assert command("-m", "Eval", "--model", "run", "--games", 1, "--cap", 1)[0] == 0
    if "head" in title:  # Report takes seconds, and this network is the least like ours
        assert command("-m", "Report", "--dir", "run")[0] == 0


def test_the_page_has_its_exercises():
    assert len(solutions()) >= 9


@pytest.mark.parametrize(("title", "cause"), [("Another activation", "network"), ("Another optimiser", "optimiser")])
def test_a_resume_with_a_script_that_no_longer_fits_says_so(title, cause, monkeypatch):
    qlearn.train(**BRIEFLY)
    with pytest.raises(ValueError, match=f"{cause}.* no longer fits.*script.py"):
        load(solve(title, Path.cwd()), monkeypatch).train(resume=True, dir="run", frames=600)
    assert [path.name for path in Path("run").glob("*.py")] == ["script.py"]


def test_a_network_that_no_file_may_hold_is_refused_before_it_trains(monkeypatch):
    source = (
        (ROOT / "qlearn.py")
        .read_text("utf-8")
        .replace("Flatten()(x)", "keras.layers.Lambda(lambda x: x)(Flatten()(x))")
    )
    (path := Path("with_lambda.py").resolve()).write_text(source, "utf-8")
    with pytest.raises(ValueError, match="Lambda"):
        load(path, monkeypatch).train(**BRIEFLY)
    assert qlearn.train(**BRIEFLY).finished
