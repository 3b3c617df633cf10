"""Finding out, by letting it play, which frames a model of the original script was trained on."""

from __future__ import annotations

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from qlab.errors import UserError
from qlab.evaluation import evaluate, fresh_games
from qlab.model_file import StoredModel

if TYPE_CHECKING:
    from qlearn import Agent

# The original has made its frames in each of these ways: the value of a white pixel, and whether resizing smoothed.
OLD_FRAME_STYLES = {
    "255-sharp": (255.0, False),
    "1-sharp": (1.0, False),
    "255-smooth": (255.0, True),
    "1-smooth": (1.0, True),
}
LARGEST_TRUE_Q = 30  # flying for ever is worth about 13 at the original's discount
TRIAL_GAMES, TRIAL_CAP, TRIAL_SEED = 12, 8, -1


def make_agent(
    model: StoredModel, agent_type: type[Agent], style: str | None = None, assets: Path | None = None
) -> Agent:
    """The agent of any model. An old one gets frames in the given style, or else in the one it flies best by."""
    if style is not None and style not in OLD_FRAME_STYLES:
        raise UserError(f"The style of old frames must be one of {', '.join(OLD_FRAME_STYLES)}, not {style!r}.")
    if not model.is_old:
        if style:
            raise UserError(f"{model.path} says itself how its frames are made. Leave out --old-frames.")
        return agent_type(model.design, model.weights)

    agents = {
        name: agent_type(dataclasses.replace(model.design, pixel_scale=scale, smooth=smooth), model.weights)
        for name, (scale, smooth) in OLD_FRAME_STYLES.items()
        if style in (None, name)
    }
    if style is None:
        tallies = {
            name: evaluate(agent, fresh_games(TRIAL_GAMES, TRIAL_SEED, assets, smooth=agent.design.smooth), TRIAL_CAP)
            for name, agent in agents.items()
        }
        style = max(tallies, key=lambda name: tallies[name].frames * _credibility(agents[name], assets))
        results = ", ".join(f"{name} {tally.pipes}" for name, tally in tallies.items())
        print(
            f"{model.path} is the original script's. Chose --old-frames {style} (pipes in a trial: {results}).",
            file=sys.stderr,
        )
    return agents[style]


def _credibility(agent: Agent, assets: Path | None) -> float:
    """Pixels that are 255 times too bright may leave a bird flying for a while, but its Q-values give it away."""
    state = agent.see((), next(fresh_games(1, TRIAL_SEED, assets)).observe())
    return 1 if abs(agent.q_values([state])).max() <= LARGEST_TRUE_Q else 0.5
