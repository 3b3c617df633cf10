"""Playing a death that the search found again, in the ordinary game."""

from typing import NamedTuple

from game.rules import Scene
from game.sprites import Sprites
from game.wrapped_flappy_bird import GameState
from qlab.errors import UserError
from qlab.proof.search import TOLERANCE, Death, plausible_actions
from qlab.protocols import Agent, State
from qlab.view.flight import Decision


class Witness(NamedTuple):
    frames: list[tuple[Scene, Decision]]  # each with the latest decision; the last is the crash
    swapped_ties: int  # decisions in which the bird took the action that is barely worse here


def witness(death: Death, agent: Agent, sprites: Sprites, gap: int) -> Witness:
    """Check that the network chooses each action again, and that the last one kills it."""
    game = GameState(0, sprites, observation="small", gap=gap, smooth=agent.vision.smooth, sky=agent.vision.sky)
    game.rules.planned_tops = list(death.tops)
    game.scene = game.rules.first_scene(death.start.wing_beats)
    for _ in range(death.start.idle_frames):
        game.blind_step(flap=False)

    state: State = ()
    frames, swapped_ties = [], 0
    for action in death.actions:
        state = agent.see(state, game.observe())
        q_values = agent.q_values([state])[0]
        if action not in plausible_actions(q_values, 2 * TOLERANCE):  # a batch of one may round in another way
            break
        swapped_ties += action != int(q_values.argmax())
        decision = Decision(game.scene.age, state, q_values, action, is_random=False)
        for frame in range(agent.vision.frames_per_action):
            frames.append((game.scene, decision))
            if game.blind_step(flap=action == 1 and frame == 0)[1]:
                return Witness([*frames, (game.last_scene, decision)], swapped_ties)
    raise UserError(
        "The search found a death that did not happen again in the ordinary game. "
        "Prove needs a bird whose choice depends on the last four frames alone."
    )
