"""The page that Report and Compare write: tables, a verdict, and charts that say how to read them."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from statistics import mean

from matplotlib.figure import Figure

from qlab.evaluation import Tally
from qlab.options import ENDLESS
from qlab.storage.comparison import Question
from qlab.storage.files import write_atomically
from qlab.training.progress import clock
from qlab.view import charts
from qlab.view.results import Arm, Run

PAGE_NAME = "report.html"
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 880px; margin: 2em auto; padding: 0 1em; color: #222 }
h1 { font-size: 1.5em; overflow-wrap: anywhere } h2 { margin: 1.6em 0 .3em } img { width: 100% }
.table { overflow-x: auto } table { border-collapse: collapse; font-size: 15px } .differs { background: #fff3c4 }
th, td { text-align: left; vertical-align: top; padding: .15em 1.2em .15em .3em; border-bottom: 1px solid #ddd }
.verdict { border-left: 4px solid #1f77b4; background: #f2f7fb; padding: .6em 1em }
"""
LATEST_TEST = "Skill is that of each run's latest test, which may be short. Eval gives a surer figure."

type Table = Sequence[Sequence[str]]  # the first row is the heading


@dataclass
class Chart:
    heading: str
    figure: Figure = field(repr=False)
    how_to_read: str = field(repr=False)

    def picture(self, kind: str) -> bytes:
        content = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have such names in full
            self.figure.savefig(content, format=kind)
        return content.getvalue()

    @cached_property
    def png(self) -> bytes:
        return self.picture("png")

    def _repr_html_(self) -> str:
        source = "data:image/png;base64," + base64.b64encode(self.png).decode()
        return f'<h2>{self.heading}</h2><img alt="{self.heading}" src="{source}"><p>{self.how_to_read}</p>'


def training_charts(arms: Sequence[Arm]) -> dict[str, Chart]:
    """The charts that need only the metrics, by the names of their files."""
    several_seeds = any(len(arm.runs) > 1 for arm in arms)
    band = (
        "With several seeds, the line is their median and the band goes from the lowest to the highest. "
        * several_seeds
    )
    if any(len(arm.runs) == 1 for arm in arms):
        band += "A single run's band is the 95% range of each test."
    all_charts = {
        "seeds": Chart(
            "Skill of each seed",
            charts.final_skill(arms),
            "Each dot is a seed, hollow if its bird never died. The diamond is all their pipes over all their deaths. "
            "Its 95% range allows for the luck of the games but not for that of the seeds, so compare the dots.",
        ),
        "skill-frames": Chart(
            "Skill against frames",
            charts.skill(arms, "frames"),
            "Each point is a short test on fresh games with no random actions. A hollow point is a test without a "
            f"death, so the true skill there may be far higher. {band}",
        ),
        "skill": Chart(
            "Skill against time",
            charts.skill(arms, "seconds"),
            "The same tests, by the clock: a recipe that needs more frames may still be done sooner. "
            "Times depend on the machine and on what else it was doing. A run that has ended keeps its last value.",
        ),
        "loss": Chart(
            "Loss",
            charts.metric(arms, "loss", "loss", logarithmic=True),
            "How far the network's outputs are from their targets. It need not fall while the bird improves, because "
            "the targets move too. Its size depends on the rewards and the discount, so lower is not better.",
        ),
        "reward": Chart(
            "Mean reward",
            charts.metric(arms, "mean_reward", "reward for each frame"),
            "The reward in the training games, random actions and any retries included.",
        ),
        "q": Chart(
            "Mean best Q-value",
            charts.metric(arms, "mean_best_q", "best Q-value"),
            "The higher of the network's two outputs: what it expects from the states it meets. It should level off "
            "as deaths grow rare; if it climbs without end, the estimates are feeding on themselves.",
        ),
    }
    if len(arms) == 1 and not several_seeds:
        del all_charts["seeds"]
    return all_charts


def how_judged(question: Question) -> str:
    return (
        f"Each bird played {question.games:,} fresh games in its own world, up to {question.cap:,} pipes each. "
        "The verdict rests on the spread between seeds: it is Welch's t-test on the logarithms of their skills, at "
        "95% for all arms together. So its ratios are of typical skills (geometric means), not of pooled ones."
    )


def write_page(
    folder: Path, title: str, arms: Sequence[Arm], all_charts: dict[str, Chart], method: str, verdict: str = ""
) -> Path:
    """Write the page, which needs no other file, and beside it each chart as PNG and as SVG."""
    for name, chart in all_charts.items():
        write_atomically(folder / f"report-{name}.png", chart.png)
        write_atomically(folder / f"report-{name}.svg", chart.picture("svg"))
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style><h1>{escape(title)}</h1>',
        summary_html(arms, verdict),
        f"<p>{method}</p>",
        *(chart._repr_html_() for chart in all_charts.values()),
        "<h2>Runs</h2>",
        _html_table(_runs(run for arm in arms for run in arm.runs)),
        "<h2>Settings</h2>",
        _html_table(_settings([arm for arm in arms if arm.runs]), mark_differences=True),
        "</html>",
    ]
    write_atomically(folder / PAGE_NAME, "\n".join(parts).encode(errors="replace"))
    return folder / PAGE_NAME


def summary_html(arms: Sequence[Arm], verdict: str) -> str:
    lines = "<br>".join(map(escape, verdict.splitlines()))
    return _html_table(_summary(arms)) + f'<p class="verdict">{lines}</p>' * bool(verdict)


def summary_text(arms: Sequence[Arm], verdict: str) -> str:
    table = _summary(arms)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table] + ["", verdict])


def _summary(arms: Sequence[Arm]) -> Table:
    table = [["", "Skill (95% range)", "Each seed", "Frames", "Time", "Verdict"]]
    for arm in arms:
        seeds = "; ".join(_short(run.tally) if run.tally else "-" for run in arm.runs)
        frames = f"{mean(run.frames for run in arm.runs):,.0f}" if arm.runs else "-"
        time = clock(mean(run.seconds for run in arm.runs)) if arm.runs else "-"
        table.append([arm.name, _with_range(arm.pooled) if arm.pooled else "-", seeds, frames, time, arm.verdict])
    return table if any(arm.verdict for arm in arms) else [row[:-1] for row in table]


def _runs(runs: Iterable[Run]) -> Table:
    table = [["", "Seed", "Frames", "Updates", "Time", "Skill"]]
    for run in runs:
        updates = run.rows[-1]["updates"] if run.rows else 0
        skill = str(run.tally or run.outcome.problem)
        table.append([str(run.folder), str(run.seed), f"{run.frames:,}", f"{updates:,.0f}", clock(run.seconds), skill])
    return table


def _settings(arms: Sequence[Arm]) -> Table:
    names = dict.fromkeys(name for arm in arms for name in arm.traits)
    rows = [
        [name, *(str(arm.traits.get(name, "-")).replace(str(ENDLESS), "endless") for arm in arms)] for name in names
    ]
    return [["", *(arm.name for arm in arms)], *sorted(rows, key=lambda row: len(set(row[1:])) == 1)]


def _number(skill: float) -> str:
    return f"{skill:,.{int(skill < 100)}f}"


def _short(tally: Tally) -> str:
    return _number(tally.skill) if tally.deaths else f"{tally.pipes:,}+"


def _with_range(tally: Tally) -> str:
    low, high = map(_number, tally.range)
    return f"{_number(tally.skill)} ({low} to {high})" if tally.deaths else f"at least {low}"


def _html_table(table: Table, mark_differences: bool = False) -> str:
    lines = ["<tr>" + "".join(f"<th>{escape(cell)}</th>" for cell in table[0]) + "</tr>"]
    for name, *cells in table[1:]:
        style = ' class="differs"' if mark_differences and len(set(cells)) > 1 else ""
        lines.append(f"<tr{style}><th>{escape(name)}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>")
    return "\n".join(['<div class="table"><table>', *lines, "</table></div>"])
