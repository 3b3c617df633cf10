"""Which decision lost a bird: the last one at which some way of flying would still have saved it."""

from collections.abc import Sequence
from functools import cache

from game.rules import Rules, Scene
from game.sprites import Sprites

FRAMES_TO_OUTLIVE = 50  # a pipe that is not in the scene of the crash cannot reach the bird within these


def fatal_age(scenes: Sequence[Scene], sprites: Sprites, frames_per_action: int) -> int | None:
    """The age of that decision, given each scene up to the crash. None if the bird was lost before the first."""
    true_pipes = {scene.age: scene.pipes for scene in scenes}
    safe_age = scenes[-1].age + FRAMES_TO_OUTLIVE
    rules = Rules(cache(sprites.hits), seed=0)
    rules.gap_tops = rules.gap_tops[:1]  # or equal positions would differ by a pipe that does not matter

    @cache
    def can_be_saved(scene: Scene) -> bool:
        if scene.age >= safe_age:
            return True
        for flap in (False, True) if scene.age % frames_per_action == 0 else (False,):
            after, _, died = rules.advance(scene, flap)
            if not died and can_be_saved(after._replace(pipes=true_pipes.get(after.age, after.pipes))):
                return True
        return False

    decisions = (scene for scene in reversed(scenes[:-1]) if scene.age % frames_per_action == 0)
    return next((scene.age for scene in decisions if can_be_saved(scene)), None)
