import dataclasses
import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, SHIPPED, STORED, same, weights_in

import qlearn
from game.sprites import load_sprites
from game.wrapped_flappy_bird import GameState
from qlab.commands import birds
from qlab.commands.birds import choose_bird
from qlab.storage.models import read_model, write_model
from qlab.storage.run_folder import Plan, write_plan

OLD_RUN = STORED / "run-format-1"


def make_run(name, time, gap=100, **plan):
    """A run of format 2, whose model differs from that of a run of another time."""
    folder, model = Path(name), read_model(OLD_RUN)
    (folder / "snapshots").mkdir(parents=True)
    write_plan(folder, Plan("fast", {"gap": gap}, 1, **plan))
    (OLD_RUN / "metrics.csv").copy_into(folder)
    for name in "model.h5", "latest.h5", "snapshots/12000.h5":
        write_model(folder / name, dataclasses.replace(model, weights=[array * time for array in model.weights]))
    for path in folder.iterdir():
        os.utime(path, (time, time))
    return folder


@pytest.fixture
def evaluated(command):
    def run(*flags):
        status, output, errors = command("-m", "Eval", "--games", 1, "--cap", 1, "--json", *flags)
        assert status == 0, errors
        return json.loads(output) | {"first_line": errors.splitlines()[0]}

    return run


def test_the_newest_own_bird_is_the_default(evaluated):
    assert "The shipped bird" in evaluated()["first_line"]
    make_run("runs/a", 2)
    newest = make_run("runs/b", 3) / "model.h5"
    (make_run("runs/c", 1) / "model.h5").copy("model.h5")  # as the first Train leaves it
    assert f"Your newest bird, {newest}" in evaluated()["first_line"]
    assert same(qlearn.load_agent().network.get_weights(), weights_in(newest))
    assert evaluated("--model", "shipped")["model"] == str(SHIPPED)

    (STORED / "every-frame.h5").copy("model.h5")
    assert evaluated()["model"] == "model.h5"


def test_a_clones_model_is_not_the_users(monkeypatch):
    SHIPPED.copy("model.h5")
    assert choose_bird(None).label == "shipped"
    make_run("runs/a", 1)
    assert choose_bird(None).label == "a"

    content = (STORED / "every-frame.h5").copy("model.h5").read_bytes()
    monkeypatch.setitem(birds.ONCE_SHIPPED, len(content), hashlib.sha256(content).hexdigest())
    assert choose_bird(None).label == "a"


def test_a_run_that_learned_nothing_is_no_ones_bird(refusal):
    make_run("runs/trained", 1)
    (make_run("runs/new", 2) / "model.h5").unlink()
    old = Path(shutil.copytree(OLD_RUN, "runs/old", copy_function=shutil.copyfile))
    header = (old / "metrics.csv").read_text().splitlines()[0]
    (old / "metrics.csv").write_text(f"{header}\n48,0.3,0,0.9,,0.1,0,0,0,0\n")
    (old / "model.h5").copy("model.h5")
    assert choose_bird(None).label == "trained"
    for name in "new", "old":
        assert "learned nothing" in refusal("-m", "Eval", "--model", f"runs/{name}")

    Path("runs/trained/metrics.csv").write_text(header)  # as when a spreadsheet kept Train from writing it
    assert choose_bird(None).label == "trained"


def test_a_bird_flies_in_its_runs_world_unless_flags_say_otherwise(evaluated, refusal):
    art = Path(shutil.copytree(ROOT / "assets", "art")).resolve()
    run = make_run("mine", 1, gap=130, assets=str(art), art_digest=load_sprites(art).digest)
    (run / "model.h5").copy("model.h5")
    result = evaluated()
    assert (result["gap"], result["assets"]) == (130, str(art))
    assert f"its run's gap of 130, on its run's art in {art}." in result["first_line"]
    for model, label in [
        (run, "mine"),
        ("model.h5", "mine"),
        (run / "latest.h5", "mine latest"),
        (run / "snapshots" / "12000.h5", "12,000 frames"),
    ]:
        bird = choose_bird(model)
        assert (bird.gap, bird.assets, bird.label) == (130, art, label)

    art.rename("moved")
    assert "--assets" in refusal("-m", "Eval", "--model", run)
    qlearn.load_agent(run)
    result = evaluated("--model", run, "--assets", "moved", "--gap", 90)
    assert (result["gap"], result["assets"]) == (90, "moved")
    assert choose_bird(run, "moved", sky=True).model.vision.sky


def test_a_bird_outlives_its_runs_settings():
    (make_run("run", 1, gap=130) / "settings.json").write_text("{")
    assert "not in its run's world" in choose_bird("run").description


def test_the_shipped_bird_flies_well():
    assert qlearn.evaluate("shipped", games=32, cap=12).deaths <= 1


def test_eval_agrees_with_the_agent_on_full_pictures(evaluated):
    model = STORED / "every-frame.h5"
    result = evaluated("--model", model, "--games", 4, "--cap", 6, "--gap", 90)
    agent, scores = qlearn.load_agent(model), []
    for seed in range(4):
        game, action, terminal = GameState(seed, gap=90), 0, False
        agent.reset()
        while not terminal and game.scene.score < 6:
            image, _, terminal = game.frame_step((1 - action, action))
            action = agent.act(image)
        scores.append(game.last_scene.score)
    deaths = sum(score < 6 for score in scores)
    assert len(set(scores)) > 1  # the narrow gap makes the scores tell games apart
    assert [result[key] for key in ("games", "scores", "pipes", "deaths")] == [4, scores, sum(scores), deaths]
    assert result["skill"] == sum(scores) / deaths
