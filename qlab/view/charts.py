"""The charts of a page. Each takes one arm or several, and returns a matplotlib figure."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, StrMethodFormatter
from scipy.ndimage import uniform_filter1d

from qlab.training.metrics import tally_in
from qlab.view.results import Arm

MARKS = "ABC"
SKILL = "skill (pipes for each death)"
MOST_FILTERS = 64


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


# How training went.


def final_skill(arms: Sequence[Arm]) -> Figure:
    """A dot for each seed, and under them the pooled skill with its range."""
    figure = new_figure(0.9 + 0.5 * len(arms))
    axes = figure.subplots()
    for place, arm in enumerate(arms):
        colour = _style(place)["color"]
        _dots(axes, [(tally.skill, place - 0.15, tally.deaths) for tally in arm.tallies], colour, size=6)
        if pooled := arm.pooled:
            low, high = pooled.range
            axes.plot([low, high if pooled.deaths else pooled.skill], [place + 0.15] * 2, color=colour, linewidth=2)
            axes.plot(pooled.skill, place + 0.15, "D" if pooled.deaths else ">", color=colour, clip_on=False)
        else:
            axes.text(
                0.01,
                place,
                arm.verdict or "no test yet",
                transform=axes.get_yaxis_transform(),
                va="center",
                color="grey",
            )
    axes.set_yticks(range(len(arms)), [_label(arm.name, 32) for arm in arms])
    axes.set_ylim(len(arms) - 0.5, -0.5)
    _fit_skill_scale(axes, "x")
    tidy(axes, SKILL, "")
    return figure


def skill(arms: Sequence[Arm], against: str) -> Figure:
    """`against` is "frames" or "seconds"."""
    figure, axes = _curves_figure([arm.name for arm in arms])
    for place, arm in enumerate(arms):
        style = _style(place)
        runs = [tests for run in arm.runs if (tests := [row for row in run.rows if "skill" in row])]
        points = [(row[against], row["skill"], row["test_deaths"]) for tests in runs for row in tests]
        _dots(axes, points, style["color"], size=5 if len(runs) == 1 else 3)
        curves = [np.array([(row[against], row["skill"]) for row in tests]).T for tests in runs]
        if len(runs) == 1:
            ranges = np.array([tally_in(row).range for row in runs[0]]).T
            low, high = np.where(np.isinf(ranges), curves[0][1], ranges)
            axes.plot(*curves[0], **style)
            axes.fill_between(curves[0][0], low, high, color=style["color"], alpha=0.15, linewidth=0)
        elif runs:
            x, spread = _across_seeds([(x, np.log1p(y)) for x, y in curves])
            _band(axes, x, np.expm1(spread), style)
    _fit_skill_scale(axes, "y")
    _finish_curves(axes, against, SKILL)
    return figure


def metric(arms: Sequence[Arm], name: str, y_label: str, logarithmic: bool = False) -> Figure:
    """Running means of a column of the metrics."""
    figure, axes = _curves_figure([arm.name for arm in arms])
    for place, arm in enumerate(arms):
        style, curves = _style(place), []
        for run in arm.runs:
            rows = [row for row in run.rows if (0 if logarithmic else -np.inf) < row.get(name, np.nan) < np.inf]
            if rows:
                frames, values = np.array([(row["frames"], row[name]) for row in rows]).T
                curves.append((frames, uniform_filter1d(values, len(rows) // 50 + 1)))
        if len(curves) == 1:
            axes.plot(frames, values, color=style["color"], linewidth=0.7, alpha=0.25)
        if curves:
            _band(axes, *_across_seeds(curves), style)
            axes.set_yscale("log" if logarithmic else "linear")
    _finish_curves(axes, "frames", y_label)
    return figure


def _across_seeds(curves: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The lowest, the median and the highest of curves, once all have begun. One that ends keeps its last value."""
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    grid = grid[grid >= max(x[0] for x, _ in curves)]
    return grid, np.percentile([np.interp(grid, x, y) for x, y in curves], (0, 50, 100), axis=0)


def _band(axes: Axes, x: np.ndarray, spread: np.ndarray, style: dict[str, Any]) -> None:
    lowest, median, highest = spread
    axes.plot(x, median, **style)
    axes.fill_between(x, lowest, highest, color=style["color"], alpha=0.15, linewidth=0)


def _dots(axes: Axes, points: Sequence[tuple[float, float, float]], colour: str, size: float) -> None:
    """Each is x, y and a count of deaths. With no death it is hollow."""
    if points:
        x, y, deaths = zip(*points, strict=True)
        faces = [colour if count else "white" for count in deaths]
        axes.scatter(x, y, size**2, facecolors=faces, edgecolors=colour, zorder=3, clip_on=False)


def _fit_skill_scale(axes: Axes, side: str) -> None:
    highest = getattr(axes.dataLim, f"{side}1")
    skill_scale(axes, side)
    getattr(axes, f"set_{side}lim")(0, max(highest * 1.5, 10))


def _curves_figure(names: Sequence[str]) -> tuple[Figure, Axes]:
    figure = _figure_with_legend(names)
    return figure, figure.subplots()


def _figure_with_legend(names: Sequence[str]) -> Figure:
    """The legend is under the chart, where it hides no curve."""
    if len(names) == 1:
        return new_figure()
    columns = int(np.clip(90 // (max(map(len, names)) + 8), 1, 4))
    figure = new_figure(3.5 + 0.2 * len(names) / columns)
    lines = [Line2D([], [], **_style(place)) for place in range(len(names))]
    figure.legend(lines, map(_label, names), loc="outside lower center", ncols=columns, fontsize="small", frameon=False)
    return figure


def _finish_curves(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set_xlim(0)
    if x_label == "frames":
        axes.xaxis.set_major_formatter(EngFormatter())
    tidy(axes, x_label, y_label)


def _style(place: int) -> dict[str, Any]:
    return {"color": f"C{place % 10}", "linestyle": ("-", "--", ":", "-.")[place // 10 % 4]}


def _label(name: str, width: int = 90) -> str:
    """matplotlib takes "$" for mathematics, and no font has the stand-ins for a file name's stray bytes."""
    return textwrap.fill(name.encode(errors="replace").decode(), width, max_lines=2).replace("$", r"\$")


# What a network has become. Each takes something of each network, by its name.


def histograms(layers: Mapping[str, Sequence[np.ndarray]]) -> Figure:
    """Of a layer's kernel, and of its biases if it has any."""
    figure = _figure_with_legend(list(layers))
    style: Any = "stepfilled" if len(layers) == 1 else "step"
    for index, (axes, label, bins) in enumerate(zip(figure.subplots(1, 2), ("weight", "bias"), (60, 16), strict=True)):
        for place, arrays in enumerate(layers.values()):
            if index < len(arrays):
                axes.hist(arrays[index].astype(float).ravel(), bins, histtype=style, **_style(place))
        axes.locator_params(axis="x", nbins=5)
        tidy(axes, label, "count")
    return figure


def filters(kernels: Mapping[str, np.ndarray]) -> Figure:
    figure = new_figure(1.7 * len(kernels))
    for (name, kernel), axes in zip(kernels.items(), figure.subplots(len(kernels), squeeze=False).flat, strict=True):
        kernel = kernel[..., :MOST_FILTERS]  # x, y, frame, filter
        tiles = kernel / (np.abs(kernel).max(axis=(0, 1, 2)) + 1e-12)
        tiles = np.pad(tiles, [(0, 1), (0, 1), (0, 0), (0, 0)], constant_values=np.nan).transpose(2, 1, 3, 0)
        axes.imshow(tiles.reshape(tiles.shape[0] * tiles.shape[1], -1), "coolwarm", vmin=-1, vmax=1)
        axes.set_title(_label(name), fontsize="small")
        axes.set_axis_off()
    return figure


def play(clips: Mapping[str, Clip]) -> Figure:
    figure = new_figure(2.8 * len(clips))
    rows = figure.subplots(len(clips), 4, squeeze=False, width_ratios=[3, 1, 1, 1])
    for (name, clip), (axes, *screens) in zip(clips.items(), rows, strict=True):
        axes.plot(clip.best_q_values)
        axes.set_title(_label(name, 45), fontsize="small")
        axes.margins(y=0.15)
        tidy(axes, "frame", "best Q-value")
        for mark, screen, (frame, picture) in zip(MARKS, screens, clip.moments.items(), strict=True):
            axes.plot(frame, clip.best_q_values[frame], "o", color="C3")
            axes.annotate(mark, (frame, clip.best_q_values[frame]), (5, 4), textcoords="offset points", weight="bold")
            screen.imshow(picture.swapaxes(0, 1))
            screen.set_title(mark, weight="bold")
            screen.set_axis_off()
    return figure
