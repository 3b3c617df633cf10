"""The charts of a report. Each takes one run or several, and returns a matplotlib figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, StrMethodFormatter
from scipy.ndimage import uniform_filter1d

from qlab.metrics import Row
from qlab.model_file import StoredModel
from qlab.run_folder import Plan

MARKS = "ABC"


@dataclass(frozen=True)
class Run:
    folder: Path
    plan: Plan
    rows: list[Row]
    model: StoredModel

    @property
    def label(self) -> str:
        return " " + str(self.folder).replace("$", r"\$")  # matplotlib gives "$" and a leading "_" a meaning


@dataclass(frozen=True)
class Clip:
    """Some frames of play: the best Q-value in each, and the pictures of three of them."""

    best_q_values: list[float]
    moments: dict[int, np.ndarray]


def new_figure(height: float = 3.4) -> Figure:
    return Figure((8, height), dpi=110, layout="constrained")


def tidy(axes: Axes, x_label: str, y_label: str, legend: bool = False) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if legend:
        axes.legend(fontsize="small")


def skill_scale(axes: Axes, side: str = "y") -> None:
    """Logarithmic, but with room for a skill of zero."""
    getattr(axes, f"set_{side}scale")("symlog", linthresh=1, linscale=0.5)
    getattr(axes, f"set_{side}lim")(0)
    getattr(axes, f"{side}axis").set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def metric(runs: Sequence[Run], name: str, y_label: str, logarithmic: bool = False) -> Figure:
    """A running mean, over a faint line of every row."""
    figure = new_figure()
    axes = figure.subplots()
    for run in runs:
        rows = [row for row in run.rows if name in row and (row[name] > 0 or not logarithmic)]
        frames, values = np.array([(row["frames"], row[name]) for row in rows]).reshape(-1, 2).T
        (line,) = axes.plot(frames, uniform_filter1d(values, len(rows) // 50 + 1), label=run.label)
        axes.plot(frames, values, color=line.get_color(), linewidth=0.7, alpha=0.25)
        if rows and logarithmic:
            axes.set_yscale("log")
    axes.xaxis.set_major_formatter(EngFormatter())
    tidy(axes, "frames", y_label, legend=len(runs) > 1)
    return figure


def skill(runs: Sequence[Run]) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    for run in runs:
        tests = [row for row in run.rows if "skill" in row]
        minutes, skills = np.array([(row["seconds"] / 60, row["skill"]) for row in tests]).reshape(-1, 2).T
        (line,) = axes.plot(minutes, skills, "o-", label=run.label)
        flawless = np.array([row["test_deaths"] == 0 for row in tests], bool)
        axes.plot(minutes[flawless], skills[flawless], "o", color=line.get_color(), markerfacecolor="white")
    skill_scale(axes)
    tidy(axes, "minutes", "skill (pipes for each death)", legend=len(runs) > 1)
    return figure


def first_layer_histograms(runs: Sequence[Run]) -> Figure:
    figure = new_figure()
    for index, axes in enumerate(figure.subplots(1, 2)):
        values = [run.model.weights[index].ravel() for run in runs]
        style = "stepfilled" if len(runs) == 1 else "step"
        axes.hist(values, (60, 16)[index], histtype=style, label=[run.label for run in runs])  # type: ignore[arg-type]
        axes.locator_params(axis="x", nbins=5)
        tidy(axes, ("weight", "bias")[index], "count", legend=len(runs) > 1 and index == 0)
    return figure


def filters(runs: Sequence[Run]) -> Figure:
    figure = new_figure(1.7 * len(runs))
    for run, axes in zip(runs, figure.subplots(len(runs), squeeze=False).flat, strict=True):
        kernel = run.model.weights[0]  # x, y, frame, filter
        tiles = np.pad(kernel / (np.abs(kernel).max(axis=(0, 1, 2)) + 1e-12), [(0, 1), (0, 1), (0, 0), (0, 0)], "empty")
        tiles[-1], tiles[:, -1] = np.nan, np.nan
        axes.imshow(tiles.transpose(2, 1, 3, 0).reshape(len(tiles) * kernel.shape[2], -1), "coolwarm", vmin=-1, vmax=1)
        axes.set_title(run.label, fontsize="small")
        axes.set_axis_off()
    return figure


def play(runs: Sequence[Run], clips: Sequence[Clip]) -> Figure:
    figure = new_figure(2.8 * len(runs))
    rows = figure.subplots(len(runs), 4, squeeze=False, width_ratios=[3, 1, 1, 1])
    for run, clip, (axes, *screens) in zip(runs, clips, rows, strict=True):
        axes.plot(clip.best_q_values)
        axes.set_title(run.label, fontsize="small")
        axes.margins(y=0.15)
        tidy(axes, "frame", "best Q-value")
        for mark, screen, (frame, picture) in zip(MARKS, screens, clip.moments.items(), strict=True):
            axes.plot(frame, clip.best_q_values[frame], "o", color="C3")
            axes.annotate(mark, (frame, clip.best_q_values[frame]), (5, 4), textcoords="offset points", weight="bold")
            screen.imshow(picture.swapaxes(0, 1))
            screen.set_title(mark, weight="bold")
            screen.set_axis_off()
    return figure
