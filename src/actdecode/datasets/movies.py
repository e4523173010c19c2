"""Small generated videos whose classes differ only in how a shape moves."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from actdecode.data import InputError, suggest
from actdecode.store.atomic import replacing
from actdecode.store.digest import seeded

MOVES: dict[str, Callable[[float], tuple[complex, complex]]] = {
    "moving left": lambda t: (-t, 0),
    "moving right": lambda t: (t, 0),
    "rising": lambda t: (-1j * t, 0),
    "falling": lambda t: (1j * t, 0),
    "approaching": lambda t: (0, t),
    "receding": lambda t: (0, -t),
    "turning clockwise": lambda t: (0, 2.5j * t),
    "turning anticlockwise": lambda t: (0, -2.5j * t),
    "shaking": lambda t: (0.15 * np.sin(4 * np.pi * t), 0),
    "bouncing": lambda t: (0.15j * np.sin(4 * np.pi * t), 0),
    "pulsing": lambda t: (0, 0.18 * np.sin(4 * np.pi * t)),
    "rocking": lambda t: (0, 0.35j * np.sin(4 * np.pi * t)),
    "circling": lambda t: (0.22 * (np.exp(2j * np.pi * t) - 1), 0),
    "rolling left": lambda t: (-0.8 * t, -3j * t),
    "rolling right": lambda t: (0.8 * t, 3j * t),
    "jumping": lambda t: (2j * t**2, 0),
}
"""For a time from -1/2 to 1/2: the shift, as x + iy; and the log of the scale, plus i times the turn."""

ACTIONS = tuple(MOVES)
SPRITE = 96


def render_movie(
    path: str | Path, action: str, seed: int, size: int = 96, frames: int = 24, seconds: float = 2.0
) -> None:
    """Write an H.264 video of a patterned shape that performs one of `ACTIONS`.

    The seed sets the shape, its colours, its place, its pace and the background, whatever the action. Every
    movement passes through the same pose halfway, so that frame tells nothing of the action.

    Parameters
    ----------
    path
        The file to write.
    size, frames, seconds
        The side of the square picture in pixels, the number of frames, and the length.
    """
    import av

    if action not in MOVES:
        raise InputError(f"There is no movement {action!r}. {suggest(action, ACTIONS)}")
    rng = seeded("movie", seed)
    background = _pattern(rng, 5, rng.uniform(40, 110, 3), 22, size)
    sprite = _sprite(rng)
    centre = complex(*rng.uniform(0.42, 0.58, 2))
    pose = rng.uniform(0.42, 0.55) * np.exp(2j * np.pi * rng.random())
    pace = rng.uniform(0.85, 1.15)
    with replacing(Path(path)) as draft, av.open(str(draft), "w") as container:
        stream = container.add_stream("libx264", round(frames / seconds), {"preset": "veryfast", "crf": "20"})
        stream.codec_context.width = stream.codec_context.height = size
        stream.codec_context.thread_count = 1  # so that the file does not depend on the machine
        for number in range(frames):
            shift, change = MOVES[action]((number - frames // 2) / frames)
            place, scale = (centre + 0.45 * pace * shift) * size, pose * np.exp(pace * change) * size / SPRITE
            container.mux(stream.encode(av.VideoFrame.from_image(_draw(background, sprite, place, scale))))
        container.mux(stream.encode())


def _pattern(
    rng: np.random.Generator, cells: int, colour: np.ndarray, contrast: float, size: int
) -> Image.Image:
    """Return smooth blotches around a colour."""
    blotches = colour + contrast * (
        rng.normal(size=(cells, cells, 1)) + rng.normal(0, 0.4, (cells, cells, 3))
    )
    return Image.fromarray(blotches.clip(0, 255).astype(np.uint8)).resize(
        (size, size), Image.Resampling.BICUBIC
    )


def _sprite(rng: np.random.Generator) -> Image.Image:
    sprite = _pattern(rng, 8, rng.uniform(130, 220, 3), 55, SPRITE)
    corners = int(rng.integers(7, 12))
    points = rng.uniform(0.3, 0.49, corners) * np.exp(2j * np.pi * np.arange(corners) / corners) + 0.5 + 0.5j
    outline = Image.new("L", sprite.size)
    ImageDraw.Draw(outline).polygon([(point.real, point.imag) for point in points * SPRITE], fill=255)
    sprite.putalpha(outline)
    return sprite


def _draw(background: Image.Image, sprite: Image.Image, place: complex, scale: complex) -> Image.Image:
    """Lay the sprite's centre at `place`, enlarged and turned by multiplying with `scale`."""
    back = 1 / scale
    origin = SPRITE * (0.5 + 0.5j) - place * back
    matrix = back.real, -back.imag, origin.real, back.imag, back.real, origin.imag
    layer = sprite.transform(background.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    return Image.composite(layer.convert("RGB"), background, layer)
