"""Finding out, by letting it play, which frames another project's model was trained on."""

import dataclasses
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qlab.errors import UserError
from qlab.evaluation import fresh_games, measure
from qlab.protocols import Agent
from qlab.vision import Vision

if TYPE_CHECKING:  # `--help` needs the styles, and should not wait for h5py
    from qlab.storage.models import StoredModel

# The original and its forks have made their frames in each of these ways. The number is the value of a white pixel.
OLD_FRAME_STYLES: dict[str, dict[str, Any]] = {
    "255-sharp": {"pixel_scale": 255.0, "smooth": False},
    "1-sharp": {"pixel_scale": 1.0, "smooth": False},
    "255-smooth": {"pixel_scale": 255.0, "smooth": True},
    "1-smooth": {"pixel_scale": 1.0, "smooth": True},
    "255-binary": {"pixel_scale": 255.0, "smooth": False, "threshold": 2},
    "1-binary": {"pixel_scale": 1.0, "smooth": False, "threshold": 2},
}
LARGEST_TRUE_Q = 30  # flying for ever is worth about 13 at the original's discount
TRIAL_GAMES, TRIAL_CAP, TRIAL_SEED = 12, 8, -1


def choose_vision(
    model: StoredModel, make_agent: Callable[[Vision], Agent], style: str | None, assets: Path | None
) -> Vision:
    """The model's own vision. A foreign one gets frames in the given style, or else in the one it flies best by."""
    if style is not None and style not in OLD_FRAME_STYLES:
        raise UserError(f"The style of old frames must be one of {', '.join(OLD_FRAME_STYLES)}, not {style!r}.")
    if not model.is_foreign:
        if style:
            raise UserError(f"{model.path} says itself how its frames are made. Leave out --old-frames.")
        return model.vision

    visions = {name: dataclasses.replace(model.vision, **fields) for name, fields in OLD_FRAME_STYLES.items()}
    if style is None:
        agents = {name: make_agent(vision) for name, vision in visions.items()}
        tallies = {
            name: measure(agent, fresh_games(TRIAL_GAMES, TRIAL_SEED, agent.vision, assets), TRIAL_CAP)
            for name, agent in agents.items()
        }
        style = max(tallies, key=lambda name: tallies[name].frames * _credibility(agents[name], assets))
        results = ", ".join(f"{name} {tally.pipes}" for name, tally in tallies.items())
        print(
            f"{model.path} is played as the tutorial's network, and does not say how its frames are made.\n"
            f"Chose --old-frames {style} (pipes in a trial: {results}).",
            file=sys.stderr,
        )
    return visions[style]


def _credibility(agent: Agent, assets: Path | None) -> float:
    """Pixels that are 255 times too bright may leave a bird flying for a while, but its Q-values give it away."""
    state = agent.see((), next(fresh_games(1, TRIAL_SEED, agent.vision, assets)).observe())
    return 1 if abs(agent.q_values([state])).max() <= LARGEST_TRUE_Q else 0.5
