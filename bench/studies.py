"""The tutorial's four open questions, answered by experiment. Each study rewrites its part of docs/studies.md.

To add an arm, add a line of Train flags. Finished runs are remembered in runs/studies.json.
"""

import argparse
import dataclasses
import shlex
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image, ImageOps

from assets.draw import Style, draw_art
from bench import insight
from bench.arms import FINISHED, PAGE, PIPES, Laboratory, Result, publish_arms, skills
from bench.common import DOCS, ROOT, measure_skill, publish_table
from game.rules import SCREEN_SIZE
from game.sprites import BACKGROUND
from qlab import charts
from qlab.options import flag_name
from qlearn import CLASSIC, Agent, Settings, load_agent, random_weights

UPDATES = 550  # the equal budget: an update is most of the cost of a round

# What sets `fast` apart from `classic`, in the order in which the ladder takes it on.
CHANGES = {
    "scaled input, He weights, usual rate": ["pixel_scale", "initial_deviation", "adam_rate"],
    "many games side by side": ["parallel_games", "observe_frames", "memory_share", "game_length"],
    "act on every 2nd frame, 2-step returns": ["frames_per_action", "discount", "return_steps"],
    "more exploring, with rare flaps": ["first_epsilon", "final_epsilon", "explore_frames", "random_flaps"],
    "Muon, with a falling rate": ["muon_rate", "final_rate", "train_hidden", "hide_ground"],
    "priorities and rewinds": ["priority", "rewind_chance"],
    "advantage learning": ["advantage"],
}
TRICKS = {
    "scaled input": "pixel_scale",
    "He weights": "initial_deviation",
    "many games": "parallel_games",
    "skipping frames": "frames_per_action",
    "much early exploring": "first_epsilon",
    "rewinds": "rewind_chance",
    "priorities": "priority",
    "forgetting early play": "memory_share",
    "advantage learning": "advantage",
    "2-step returns": "return_steps",
    "rare random flaps": "random_flaps",
    "hiding the ground": "hide_ground",
    "new games": "game_length",
    "the falling rate": "final_rate",
    "the frozen dense kernel": "train_hidden",
}


def as_classic(names: list[str]) -> str:
    """The flags that put these settings back to those of `classic`."""
    flags = []
    for name in names:
        value = getattr(CLASSIC, name)
        is_switch = isinstance(value, bool)
        flags.append(flag_name(name if value else f"no_{name}") if is_switch else f"{flag_name(name)} {value}")
    return " ".join(flags)


def frames_for_updates(flags: str) -> int:
    words = flags.split()

    def setting(name: str) -> int:
        return int(words[words.index(flag_name(name)) + 1] if flag_name(name) in words else getattr(Settings, name))

    return setting("observe_frames") + UPDATES * setting("parallel_games") * setting("frames_per_action")


def compare(lab: Laboratory, name: str, arms: dict[str, str], show_flags: bool = True) -> None:
    results = lab.run({arm: f"{flags} --frames {frames_for_updates(flags)}".strip() for arm, flags in arms.items()})
    publish_arms(name, arms if show_flags else {}, results)


def memory(lab: Laboratory) -> None:
    """Without a memory, the deque holds only the last round, and a batch is those transitions."""
    sizes = {"the default": "", "1,000": "--memory 1000", "none": f"--memory {Settings.parallel_games}"}
    helps = {"even": "--priority 0.0", "priorities": "", "priorities and target": "--target-every 25"}
    arms = {
        f"{size}, {help_}": f"{one} {other}".strip() for size, one in sizes.items() for help_, other in helps.items()
    }
    compare(lab, "memory", {"everything, priorities": as_classic(["memory_share"]), **arms})


def ladder(lab: Laboratory) -> None:
    names = ["`classic`", *(f"+ {change}" for change in CHANGES)]
    groups = list(CHANGES.values())
    rungs = {name: as_classic(sum(groups[rung:], [])) for rung, name in enumerate(names)}  # noqa: RUF017
    compare(lab, "ladder", rungs, show_flags=False)


def tricks(lab: Laboratory) -> None:
    removals = {f"without {trick}": as_classic([setting]) for trick, setting in TRICKS.items()}
    compare(lab, "tricks", {"`fast`": "", **removals, "without Muon": "--muon-rate 0 --adam-rate 0.001"})


def network(lab: Laboratory) -> None:
    """Runs are timed here, so they go one at a time."""
    if lab.jobs > 1:
        raise SystemExit("This study measures time, so run it without --jobs.")
    arms = {"ours": "", "pooled": "--pooled", "1/2": "--width 0.5", "1/4": "--width 0.25", "1/8": "--width 0.125"}
    figure = charts.new_figure(3.8)
    axes = figure.subplots()
    rows = []
    for arm, flags in arms.items():
        results: dict[int, list[Result]] = {}
        for seconds in 14, 26:
            results[seconds] = lab.run({arm: f"{flags} --minutes {seconds / 60}".strip()})[arm]
        table = np.array([skills(each) for each in results.values()])
        (line,) = axes.plot(list(results), np.median(table, axis=1), "o-", label=arm)
        axes.fill_between(list(results), table.min(axis=1), table.max(axis=1), color=line.get_color(), alpha=0.12)
        cells = [f"{median(row):,.0f} ({min(row):,.0f} to {max(row):,.0f})" for row in table]
        rows.append([arm, f"`{flags}`" if flags else "", f"{results[seconds][0]['MB']:.2f} MB", *cells])
    publish_table(PAGE, "network", ["Network", "Flags", "File", *(f"Skill in {each} s" for each in results)], rows)
    axes.axhline(100, color="grey", linestyle="--", linewidth=1)
    charts.skill_scale(axes)
    axes.set_ylim(top=2 * PIPES)
    charts.tidy(axes, "budget in seconds, start-up included", "skill (pipes for each death)", legend=True)
    figure.savefig(DOCS / "pictures" / "network.png")


def transfer(lab: Laboratory) -> None:
    shipped = load_agent(ROOT)
    settings = Settings(**dataclasses.asdict(shipped.design))
    untrained = [Agent(shipped.design, random_weights(settings, seed)) for seed in range(lab.seeds)]
    fitting, held_out = insight.watch(shipped, 1, 4_000), insight.watch(shipped, 2, 2_000)
    fits = np.array([insight.linear_fit(agent, fitting, held_out) for agent in [shipped, *untrained]]).T
    rows = [
        [fact, f"{fit[0]:.2f}", f"{min(fit[1:]):.2f} to {max(fit[1:]):.2f}"]
        for fact, fit in zip(insight.FACTS, fits, strict=True)
    ]
    publish_table(PAGE, "probes", ["R² of a linear fit", "Shipped network", "Untrained networks"], rows)
    noisy = Agent(shipped.design, random_weights(dataclasses.replace(settings, initial_deviation=0.05), 0))
    figure = insight.where_it_looks({"shipped": shipped, "untrained": noisy}, held_out[:400])
    figure.savefig(DOCS / "pictures" / "saliency.png")

    daylight = draw_daylight(FINISHED.parent / "daylight")
    worlds = {
        "daylight": (f"--assets {shlex.quote(str(daylight))}", daylight, Settings.gap),
        "gap 85": ("--gap 85", None, 85),
    }
    further = f"--model {shlex.quote(str(ROOT / 'model.h5'))}"
    results: dict[str, list[Result]] = {}
    for world, (flags, assets, gap) in worlds.items():
        tally = measure_skill(shipped, PIPES, assets, gap)
        untouched = {"skill": tally.skill, "pipes": tally.pipes, "deaths": tally.deaths, "seconds": 0}
        results[f"{world}, untouched"] = [untouched]
        flags += f" --frames {frames_for_updates('')}"
        results |= lab.run({f"{world}, trained further": f"{flags} {further}", f"{world}, from nothing": flags})
    publish_arms("transfer", {}, results)


def draw_daylight(folder: Path) -> Path:
    """Dark pipes under a bright sky: unlike anything that `--varied-art` draws."""
    art = draw_art(Style(pipe_shades=((20, 70, 30), (50, 120, 60), (20, 60, 30)), lip=(30, 80, 40), body=(150, 40, 40)))
    art[BACKGROUND] = ImageOps.colorize(Image.linear_gradient("L").resize(SCREEN_SIZE), "skyblue", "white")
    folder.mkdir(exist_ok=True)
    for name, picture in art.items():
        picture.save(folder / name)
    return folder


if __name__ == "__main__":
    studies = {study.__name__: study for study in (memory, network, ladder, tricks, transfer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, each on one core")
    args = parser.parse_args()
    studies[args.study](Laboratory(args.seeds, args.jobs))
