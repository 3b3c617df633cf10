"""Draws the game's art. `python -m game.art` writes the six files into `assets/`.

`random_style` gives other art of the same sizes, for teaching a bird not to rely on ours.
"""

import colorsys
import random
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from game.rules import BIRD_SIZE, GROUND_SIZE, PIPE_SIZE, SCREEN_SIZE
from game.sprites import BACKGROUND, BIRDS, GROUND, OUR_ASSETS, PIPE

Colour = tuple[int, int, int]
LIP_HEIGHT = 24
ZOOM = 8  # the bird is drawn large and then reduced, which rounds its curves


@dataclass(frozen=True)
class Style:
    """The defaults are our own art: a bluebird among copper pipes."""

    body: Colour = (84, 190, 255)
    belly: Colour = (255, 240, 214)
    wing: Colour = (36, 112, 214)
    beak: Colour = (255, 184, 48)
    eye: Colour = (255, 255, 255)
    bird_outline: Colour = (150, 222, 255)
    body_span: tuple[float, float] = (2.0, 30.5)
    squareness: float = 2.1
    beak_y: float = 12.0
    tail_y: float = 8.0
    eye_radius: float = 3.6

    pipe_shades: tuple[Colour, ...] = ((170, 88, 44), (255, 200, 140), (232, 142, 78), (200, 110, 56), (140, 68, 38))
    lip: Colour = (255, 214, 130)
    lip_tint: float = 0.45
    pipe_outline: Colour = (110, 54, 32)
    pipe_outline_width: int = 1
    band_spacing: int = 74
    band_height: int = 2

    grass: Colour = (132, 220, 150)
    grass_stripe: Colour = (84, 180, 124)
    grass_height: int = 14
    soil: Colour = (206, 180, 150)
    pebble: Colour = (178, 150, 124)


def random_style(chance: random.Random) -> Style:
    def colour(dimmest: float = 0.25) -> Colour:
        red, green, blue = colorsys.hls_to_rgb(chance.random(), chance.uniform(dimmest, 0.95), chance.random())
        return int(red * 255), int(green * 255), int(blue * 255)

    def shade(base: Colour, spread: float) -> Colour:
        factor = 1 + chance.uniform(-spread, spread)
        red, green, blue = (min(int(channel * factor), 255) for channel in base)
        return red, green, blue

    body, pipe, shading = colour(), colour(), chance.uniform(0, 0.7)
    return Style(
        body=body,
        belly=chance.choice([body, colour(0.1)]),
        wing=chance.choice([body, colour(0.1), colour(0.1)]),
        beak=colour(),
        eye=chance.choice([body, colour(0.7), colour(0.7)]),
        bird_outline=chance.choice([body, colour(), shade((50, 50, 50), 0.9)]),
        body_span=(chance.uniform(0, 5), chance.uniform(28, 34)),
        squareness=chance.uniform(1.7, 2.8),
        beak_y=chance.uniform(8, 18),
        tail_y=chance.uniform(6, 17),
        eye_radius=chance.uniform(2, 6),
        pipe_shades=tuple(shade(pipe, shading) for _ in range(chance.randint(2, 7))),
        lip=colour(),
        lip_tint=chance.choice([0, chance.random()]),
        pipe_outline=chance.choice([colour(), shade((50, 50, 50), 0.9)]),
        pipe_outline_width=chance.randint(0, 3),
        band_spacing=chance.randint(12, 90),
        band_height=chance.choice([0, 0, 2, 5]),
        grass=colour(),
        grass_stripe=colour(0.1),
        grass_height=chance.randint(4, 30),
        soil=(soil := colour(0.15)),
        pebble=shade(soil, 0.4),
    )


def draw_bird(style: Style, wing_tip_y: float) -> Image.Image:
    width, height = BIRD_SIZE
    bird = Image.new("RGBA", (width * ZOOM, height * ZOOM))
    pen = ImageDraw.Draw(bird)

    def shape(points: list[tuple[float, float]], fill: Colour) -> None:
        pen.polygon([(x * ZOOM, y * ZOOM) for x, y in points], fill)

    def oval(x: float, y: float, across: float, down: float, fill: Colour, squareness: float = 2) -> None:
        angles = np.linspace(0, 2 * np.pi, 90)
        xs, ys = (np.sign(wave) * np.abs(wave) ** (2 / squareness) for wave in (np.cos(angles), np.sin(angles)))
        shape(list(zip(x + across * xs, y + down * ys, strict=True)), fill)

    left, right = style.body_span
    middle, reach = (left + right) / 2, (right - left) / 2
    shape([(0, style.tail_y - 5), (10, style.tail_y - 1), (8, style.tail_y + 7), (0, style.tail_y + 3)], style.wing)
    oval(middle, 12, reach, 12, style.bird_outline, style.squareness)
    oval(middle, 12, reach - 1.3, 10.7, style.body, style.squareness)
    oval(middle + 2.5, 17.4, 8.5, 5, style.belly)
    shape([(16, 10), (12, 8.5), (3.5, wing_tip_y - 1.5), (4, wing_tip_y + 2), (11, 16), (16, 14.5)], style.wing)
    beak_y = style.beak_y
    shape([(26.5, beak_y - 3.5), (34, beak_y - 0.9), (34, beak_y + 0.9), (26.5, beak_y + 3.5)], style.beak)
    oval(22, 7.8, style.eye_radius, style.eye_radius, style.eye)
    oval(23, 7.8, 1.8, 2, (16, 24, 48))

    bird = bird.reduce(ZOOM)
    bird.putalpha(bird.getchannel("A").point(lambda alpha: 255 * (alpha > 127)))
    return bird


def draw_pipe(style: Style) -> Image.Image:
    width, height = PIPE_SIZE
    shades = Image.fromarray(np.array([style.pipe_shades], np.uint8))
    lip = shades.resize((width, LIP_HEIGHT), Image.Resampling.BICUBIC)
    pipe = Image.new("RGBA", PIPE_SIZE)
    pipe.paste(shades.resize((width - 4, height), Image.Resampling.BICUBIC), (2, 0))
    pipe.paste(Image.blend(lip, Image.new("RGB", lip.size, style.lip), style.lip_tint))

    pen = ImageDraw.Draw(pipe)
    for y in range(LIP_HEIGHT + style.band_spacing, height, style.band_spacing) if style.band_height else ():
        pen.rectangle((2, y, width - 3, y + style.band_height - 1), style.pipe_outline)
    for box in (0, 0, width - 1, LIP_HEIGHT - 1), (2, LIP_HEIGHT - 1, width - 3, height + 4):
        pen.rectangle(box, outline=style.pipe_outline, width=style.pipe_outline_width)
    for x in range(7, width - 4, 12) if style.band_height else ():
        pen.ellipse((x - 1, 10, x + 2, 13), style.pipe_outline)
    return pipe


def draw_ground(style: Style) -> Image.Image:
    ground = Image.new("RGBA", GROUND_SIZE, style.soil)
    pen = ImageDraw.Draw(ground)
    pen.rectangle((0, 0, GROUND_SIZE[0], style.grass_height), style.grass)
    for x in range(0, GROUND_SIZE[0], 16):
        pen.ellipse((x, style.grass_height - 6, x + 15, style.grass_height + 6), style.grass_stripe)
    for x in range(0, GROUND_SIZE[0], 48):  # the ground repeats every 48 pixels as it scrolls
        for dx, y, size in (6, 42, 9), (30, 58, 6), (14, 80, 7), (35, 95, 10):
            pen.ellipse((x + dx, y, x + dx + size, y + size * 0.6), style.pebble)
    return ground


def draw_art(style: Style) -> dict[str, Image.Image]:
    """The six pictures, by file name."""
    birds = {name: draw_bird(style, tip) for name, tip in zip(BIRDS, (6.5, 12, 17), strict=True)}
    background = Image.new("RGB", SCREEN_SIZE, "black")
    return {BACKGROUND: background, GROUND: draw_ground(style), PIPE: draw_pipe(style), **birds}


if __name__ == "__main__":
    for name, picture in draw_art(Style()).items():
        picture.save(OUR_ASSETS / name, optimize=True)
