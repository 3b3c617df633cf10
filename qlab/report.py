"""`-m Report`: one page of charts about a run, or about several side by side."""

import base64
import dataclasses
import io
from argparse import Namespace
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from qlab import charts
from qlab.algorithm import Algorithm
from qlab.charts import Clip, Run
from qlab.files import write_atomically
from qlab.flight import Flight
from qlab.metrics import read_csv
from qlab.model_file import read_model
from qlab.old_frames import make_agent
from qlab.progress import clock
from qlab.run_folder import METRICS_NAME, newest_run, read_plan

CLIP_FRAMES, FRAMES_BEFORE_CLIP = 100, 40  # nothing happens in a game's first frames
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 880px; margin: 2em auto; padding: 0 1em; color: #222 }
img { width: 100% } table { border-collapse: collapse } h2 { margin: 1.6em 0 .3em } .differs { background: #fff3c4 }
th, td { text-align: left; padding: .15em 1.5em .15em .3em; border-bottom: 1px solid #ddd; overflow-wrap: anywhere }
"""


def report(args: Namespace, algorithm: Algorithm) -> None:
    runs = [_read_run(folder, algorithm) for folder in args.dir or [newest_run()]]
    clips = [_play_clip(run, algorithm, args.seed or 0, args.assets) for run in runs]
    folder = runs[0].folder

    title = escape("Training report: " + ", ".join(str(run.folder) for run in runs))
    parts = [f"<h1>{title}</h1>", _table(runs, [_summary(run) for run in runs])]
    for name, heading, figure, how_to_read in _sections(runs, clips):
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
        write_atomically(folder / f"report-{name}.png", picture.getvalue())
        source = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
        parts.append(f'<h2>{heading}</h2><img alt="{heading}" src="{source}"><p>{how_to_read}</p>')
    parts += ["<h2>Settings</h2>", _table(runs, [_settings(run) for run in runs])]

    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{STYLE}</style>'
    write_atomically(folder / "report.html", "\n".join([head, *parts, "</html>"]).encode(errors="replace"))
    print(f"Wrote {folder / 'report.html'}")


def _sections(runs: Sequence[Run], clips: Sequence[Clip]) -> Iterator[tuple[str, str, Figure, str]]:
    yield (
        "skill",
        "Skill against time",
        charts.skill(runs),
        "Each point is a test on fresh games with no random actions. A hollow point is a test without a death, "
        "so the true skill there may be far higher.",
    )
    yield (
        "weights",
        "Weights and biases of the first layer",
        charts.first_layer_histograms(runs),
        "The weights start as a narrow bell and the biases at zero, so what has spread out is what was learned.",
    )
    yield (
        "loss",
        "Loss",
        charts.metric(runs, "loss", "loss", logarithmic=True),
        "How far the Q-values are from their targets. It need not fall while the bird improves, because the "
        "targets move too, and replay by priority seeks out the worst errors.",
    )
    yield (
        "reward",
        "Mean reward",
        charts.metric(runs, "mean_reward", "reward for each frame"),
        "The game's own reward in the training games, random actions and retries included. "
        "A bird that never dies earns about 0.124 a frame.",
    )
    yield (
        "q",
        "Mean best Q-value",
        charts.metric(runs, "mean_best_q", "best Q-value"),
        "What the network expects from the states it meets. It should level off as deaths grow rare; "
        "if it climbs without end, the estimates are feeding on themselves.",
    )
    yield (
        "play",
        f"The best Q-value over {CLIP_FRAMES} frames of play",
        charts.play(runs, clips),
        "The saved network flies a fresh game. The marks are its lowest value, its highest, and the frame "
        "furthest from both, in order of time. The value climbs as a pipe's reward comes near, and drops "
        "once it is won or when the bird is in danger.",
    )
    yield (
        "filters",
        "Filters of the first layer",
        charts.filters(runs),
        "Each column is one filter, with the newest frame at the top; red is positive and blue negative. "
        "A pattern that shifts down a column detects motion.",
    )


def _read_run(folder: Path, algorithm: Algorithm) -> Run:
    plan = read_plan(folder, algorithm.Settings)
    rows = read_csv(folder / METRICS_NAME) if (folder / METRICS_NAME).exists() else []
    return Run(folder, plan, rows, read_model(folder, algorithm.Design))


def _play_clip(run: Run, algorithm: Algorithm, seed: int, assets: Path | None) -> Clip:
    flight = Flight(make_agent(run.model, algorithm.Agent), seed, assets or run.plan.assets, run.plan.settings.gap)
    scenes = []
    for _ in range(FRAMES_BEFORE_CLIP + CLIP_FRAMES):
        flight.step()
        scenes.append(flight.game.scene)
    values = list(flight.best_q_values)[-CLIP_FRAMES:]
    lowest, *_, highest = np.argsort(values).tolist()
    furthest = max(range(CLIP_FRAMES), key=lambda frame: min(abs(frame - lowest), abs(frame - highest)))
    marked = sorted([lowest, highest, furthest])
    return Clip(values, {frame: flight.game.sprites.draw(scenes[FRAMES_BEFORE_CLIP + frame]) for frame in marked})


def _summary(run: Run) -> dict[str, object]:
    last = run.rows[-1] if run.rows else {"frames": 0, "updates": 0, "seconds": 0}
    tests = [
        f"{row['skill']:,.1f} (pipes {row['test_pipes']:,.0f}, deaths {row['test_deaths']:,.0f})"
        for row in run.rows
        if "skill" in row
    ]
    counts = {name: f"{last[name]:,.0f}" for name in ("frames", "updates")}
    return {**counts, "time": clock(last["seconds"]), "skill in the latest test": tests[-1] if tests else "no test yet"}


def _settings(run: Run) -> dict[str, object]:
    plan = dataclasses.asdict(run.plan)
    settings = plan.pop("settings")
    return {name: "-" if value is None else value for name, value in (plan | settings).items()}


def _table(runs: Sequence[Run], columns: Sequence[dict[str, object]]) -> str:
    lines = ["<table><tr><th></th>" + "".join(f"<th>{escape(str(run.folder))}</th>" for run in runs) + "</tr>"]
    for name in columns[0]:
        cells = [f"<td>{escape(str(column[name]))}</td>" for column in columns]
        style = ' class="differs"' if len(set(cells)) > 1 else ""
        lines.append(f"<tr{style}><th>{name}</th>{''.join(cells)}</tr>")
    return "\n".join([*lines, "</table>"])
