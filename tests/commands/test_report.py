import dataclasses
import json
import re
import shutil
from pathlib import Path

from helpers import STORED, TINY

import qlearn
from qlab.evaluation import Tally
from qlab.storage.comparison import Outcome, Question, write_outcome, write_question
from qlab.storage.run_folder import Plan, write_plan
from qlab.training.metrics import write_csv


def make_run(name, seed=1, recipe="fast", pipes=40, **settings):
    """A run that has metrics, but no model yet."""
    (folder := Path(name)).mkdir(parents=True)
    write_plan(folder, Plan(recipe, dataclasses.asdict(qlearn.RECIPES[recipe]) | settings, seed))
    test = {"skill": pipes / 4, "test_pipes": pipes, "test_deaths": 4, "loss": 0.125, "mean_best_q": 1.5}
    write_csv(folder / "metrics.csv", [{"frames": 1000 * n, "seconds": n + 0.5, "updates": n} | test for n in (1, 2)])
    return folder


def summary(folder):
    table = Path(folder, "report.html").read_text("utf-8").split("</table>")[0]
    return [re.findall(r"<t[hd]>(.*?)</t", row) for row in table.split("<tr")[2:]]


def test_runs_that_differ_only_in_their_seed_are_one_group(command):
    make_run("runs/a", 1, discount=0.5)
    make_run("runs/b", 1, discount=0.75)
    make_run("runs/c", 2, discount=0.5, pipes=120)
    assert command("-m", "Report", "--dir", "runs/a", "runs/b", "runs/c", "runs/a")[0] == 0
    assert [row[:3] for row in summary("runs/a")] == [
        ["discount=0.5", "20.0 (10.2 to 46.3)", "10.0; 30.0"],
        ["discount=0.75", "10.0 (3.9 to 36.7)", "10.0"],
    ]
    assert "<!-- frames -->" in Path("runs/a/report-skill-frames.svg").read_text("utf-8")
    assert "<!-- seconds -->" in Path("runs/a/report-skill.svg").read_text("utf-8")


def test_a_recipe_or_a_script_names_its_group_in_few_words(command):
    make_run("all/a")
    make_run("all/b", recipe="paper")
    (make_run("all/c", unheard_of="<i>") / "script.py").write_text("# edited")
    assert command("-m", "Report", "--dir", "all")[0] == 0
    assert [row[0] for row in summary("all")] == [
        "recipe=fast, script=none",
        "recipe=paper, script=none",
        f"recipe=fast, script={Path('all/c/script.py')}",
    ]
    assert "<td>&lt;i&gt;</td>" in Path("all/report.html").read_text("utf-8")


def test_runs_of_both_formats_show_their_networks_and_names_stay_text(command):
    name = "_a &lt;$x^$ 鳥"
    command("-m", "Train", "--headless", *TINY, "--frames", 600, "--dir", name)
    shutil.copytree(STORED / "run-format-1", "old")
    plan = json.loads(Path("old/settings.json").read_text())
    Path("old/settings.json").write_text(json.dumps(plan | {"recipe": "<b>$x^$"}))
    assert command("-m", "Report", "--dir", name, "old")[0] == 0
    page = Path(name, "report.html").read_text("utf-8")
    assert "<b>" not in page
    assert "_a &amp;lt;$x^$ 鳥" in page
    pictures = [len(list(Path(name).glob(f"report-*.{kind}"))) for kind in ("png", "svg")]
    assert [page.count('src="data:image/png'), page.count("<img"), *pictures] == [9] * 4


def test_metrics_saved_by_a_spreadsheet_give_the_same_page(command, refusal):
    metrics = make_run("runs/a") / "metrics.csv"
    command("-m", "Report")
    page = Path("runs/a/report.html").read_bytes()
    saved = metrics.read_text().replace(",", ";").replace(".", ",") + ";;;;;;;;;\n"
    metrics.write_text(saved, "utf-8-sig")
    assert command("-m", "Report")[0] == 0
    assert Path("runs/a/report.html").read_bytes() == page
    metrics.write_text(saved.replace("2000", "2.000"))
    assert "line 3 has '2.000' for frames" in refusal("-m", "Report")


def test_a_comparison_keeps_its_names_and_gets_a_verdict(command):
    pipes = {"plain": (900, 1500, 1100), "same": (700, 1900, 1400), "poor": (9, 20, 14), "cut short": (5000, 6000)}
    question = Question({name: name[:4] for name in pipes}, [1, 2, 3], "plain", games=32, cap=200)
    for name, counts in pipes.items():
        for seed, count in enumerate(counts, 1):
            write_outcome(make_run(f"lab/{name[:4]}/seed-{seed}", seed), Outcome(Tally(count, 30)), 32, 200)
    write_question(Path("lab"), question)
    assert command("-m", "Report", "--dir", "lab")[0] == 0
    verdicts = ["baseline", "within the noise", "worse", "1 of 3 not finished"]
    assert [(row[0], row[-1]) for row in summary("lab")] == list(zip(pipes, verdicts, strict=True))


def test_a_folder_without_runs_is_refused(refusal):
    assert "holds no run" in refusal("-m", "Report", "--dir", ".")
    assert "no run" in refusal("-m", "Report")
