"""`-m Play`: a person flies, alone or in a race with a trained bird."""

import itertools
import random
from argparse import Namespace
from contextlib import suppress

from game.rules import FRAMES_PER_SECOND, GAP
from game.window import HEIGHT, WIDTH, Canvas, Window, has_display
from game.wrapped_flappy_bird import GameState
from qlab.algorithm import Algorithm
from qlab.backend import load_in_background
from qlab.errors import UserError
from qlab.flight import Flight
from qlab.model_file import read_model
from qlab.old_frames import make_agent
from qlab.viewer import show_loading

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
        _draw_game(canvas, self.person, f"you (best {best})" if self.rival else f"best {best}")
        if not self.started:
            canvas.caption("Space, Up or a click to flap", 330, 26)
        elif self.frames_since_crash:
            canvas.caption("Crashed. Flap to fly again", 330, 26)
        if self.rival:
            _draw_game(canvas.right_of(WIDTH + DIVIDER), self.rival.game, "the network")


def _draw_game(canvas: Canvas, game: GameState, label: str) -> None:
    canvas.picture(game.sprites.draw(game.last_scene), (0, 0, WIDTH, HEIGHT))
    canvas.score(game.last_scene.score, label)


def play(args: Namespace, algorithm: Algorithm) -> None:
    if args.model and not args.race:
        raise UserError("--model names the bird to race against. Add --race.")
    model = read_model(args.model, algorithm.Design) if args.race else None
    if args.headless or not has_display():
        raise UserError("Play needs a window, and has none. Use a display, or watch the network with -m Run.")
    window = Window(2 * WIDTH + DIVIDER if model else WIDTH)
    agent = None
    if model:
        print(f"Racing against {model.path}", flush=True)
        agent = load_in_background(
            lambda: make_agent(model, algorithm.Agent, args.old_frames, args.assets), lambda: show_loading(window)
        )
    seeds = itertools.count(random.randrange(10**9) if args.seed is None else args.seed)

    def new_round() -> Round:
        seed, gap = next(seeds), args.gap or GAP
        return Round(GameState(seed, args.assets, gap=gap), Flight(agent, seed, args.assets, gap) if agent else None)

    game, games, best = new_round(), 0, 0
    with suppress(KeyboardInterrupt):
        for _ in range(args.frames) if args.frames else itertools.count():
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
