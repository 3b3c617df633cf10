"""`-m Play`: a person flies, alone or in a race with a trained bird."""

import itertools
import random
from argparse import Namespace
from contextlib import closing, suppress

from game.rules import FRAMES_PER_SECOND, GAP
from game.sprites import load_sprites
from game.window import DARK, HEIGHT, WIDTH, Canvas, Window, WindowClosed, has_display
from game.wrapped_flappy_bird import GameState
from qlab.backend import in_background
from qlab.commands.birds import choose_bird, wake
from qlab.errors import UserError
from qlab.protocols import Agent, Script
from qlab.view.flight import Art, Flight
from qlab.view.viewer import show_loading

FLAP_KEYS = {"space", "up", "click"}
DIVIDER = 8
FRAMES_OF_SHOCK = 12  # a flap that was meant to save the bird must not start the next game


class Round:
    """One game of the person's. The rival has the same seed, so it meets the same pipes."""

    def __init__(self, person: GameState, rival: Flight | None) -> None:
        self.person, self.rival = person, rival
        self.started = self.rival_crashed = False
        self.frames_since_crash = 0

    def step(self, flap: bool) -> None:
        self.started |= flap
        if not self.started:
            return
        if self.frames_since_crash or self.person.blind_step(flap)[1]:
            self.frames_since_crash += 1
        if self.rival and not self.rival_crashed:
            self.rival_crashed = self.rival.step() is not None

    def scores(self) -> str:
        rival = f", the network {self.rival.game.last_scene.score}" if self.rival else ""
        return f"you {self.person.last_scene.score}{rival}"

    def draw(self, canvas: Canvas, best: int) -> None:
        _draw_game(canvas.part(0, WIDTH), self.person, f"you (best {best})" if self.rival else f"best {best}")
        if not self.started:
            canvas.caption("Space, Up or a click to flap", 330, 30)
        elif self.frames_since_crash:
            canvas.caption("Crashed. Flap to fly again", 330, 30)
        if self.rival:
            canvas.box((WIDTH, 0, DIVIDER, HEIGHT), DARK)
            _draw_game(canvas.part(WIDTH + DIVIDER, WIDTH), self.rival.game, "the network")


def _draw_game(canvas: Canvas, game: GameState, label: str) -> None:
    canvas.scenery(game.sprites, game.last_scene)
    canvas.bird(game.sprites, game.last_scene)
    canvas.score(game.last_scene.score, label)


def play(args: Namespace, script: Script) -> None:
    if not args.race and (args.model or args.old_frames or args.sky is not None):
        raise UserError("--model, --old-frames and --sky are about the bird to race against. Add --race.")
    bird = choose_bird(args.model, args.assets, args.gap, args.sky) if args.race else None
    sprites, gap = load_sprites(bird.assets if bird else args.assets), bird.gap if bird else args.gap or GAP
    if args.headless or not has_display():
        raise UserError("Play needs a window, and has none. Use a display, or watch the network with -m Run.")
    with closing(Window(2 * WIDTH + DIVIDER if bird else WIDTH)) as window, suppress(WindowClosed):
        rival = None
        if bird:
            print(bird.description, flush=True)
            rival = in_background(lambda: wake(bird, script, args.old_frames), lambda: show_loading(window))
        _play_rounds(window, rival, sprites, gap, args.seed, args.frames)


def _play_rounds(window: Window, rival: Agent | None, art: Art, gap: int, seed: int | None, frames: int | None) -> None:
    seeds = itertools.count(random.randrange(10**9) if seed is None else seed)

    def new_round() -> Round:
        pipes = next(seeds)
        return Round(GameState(pipes, art, gap=gap), Flight(rival, pipes, art, gap) if rival else None)

    game, games, best = new_round(), 0, 0
    with suppress(KeyboardInterrupt):
        for _ in range(frames) if frames else itertools.count():
            flap = bool(FLAP_KEYS & set(window.key_presses()))
            if flap and game.frames_since_crash > FRAMES_OF_SHOCK:
                game = new_round()
            game.step(flap)
            best = max(best, game.person.last_scene.score)
            if game.frames_since_crash == 1:
                games += 1
                print(f"Game {games}: {game.scores()}", flush=True)
            game.draw(window.canvas(), best)
            window.flip()
            window.wait(FRAMES_PER_SECOND)
    print(f"Your best score: {best}")
