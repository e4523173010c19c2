"""The frames that a network sees: upright, square, and evenly spaced in time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from actdecode.data import Array, InputError
from actdecode.store.fetched import fetched
from actdecode.store.runner import Runner
from actdecode.video.clips import Clip, by_file
from actdecode.video.threads import ahead, attempt

GREY = (128, 128, 128, 255)
MOST_NAMED = 10


@dataclass(frozen=True)
class View:
    """How a network looks at a clip: so many frames, cropped to a central square of `size` pixels.

    Before the crop, the short side is scaled to `size` times `zoom`.
    """

    frames: int
    size: int
    zoom: float = 1.0


def read_view(clip: Clip, view: View) -> Array:
    """Return (frames, size, size, 3) uint8 RGB, from the middles of equal parts of the clip.

    A clip that shows one image throughout gives that one frame, so that a network need not repeat its work.
    """
    (frames,) = read_views([clip], view)
    return frames


def read_views(clips: Sequence[Clip], view: View) -> Iterator[Array]:
    """Yield what `read_view` gives for each of several clips of one file, which is decoded once."""
    moments = (np.arange(view.frames) + 0.5) / view.frames
    for frames in _read(clips, moments, round(view.size * view.zoom)):
        top, left = ((side - view.size) // 2 for side in frames.shape[1:3])
        square = frames[:, top : top + view.size, left : left + view.size]
        still = all(np.array_equal(square[0], frame) for frame in square)
        yield np.ascontiguousarray(square[:1] if still else square)


def read_frames(clip: Clip, moments: Sequence[float] | Array, short: int) -> Array:
    """Return the frames on screen at some moments, as (moments, height, width, 3) uint8 RGB.

    `moments` are rising fractions of the clip's length, and `short` is the length wanted of the short side.
    """
    (frames,) = _read([clip], moments, short)
    return frames


def _read(clips: Sequence[Clip], moments: Sequence[float] | Array, short: int) -> Iterator[Array]:
    with _naming(first := clips[0]):
        if first.is_picture:
            picture = _read_picture(first, short)
            yield from [np.broadcast_to(picture, (len(moments), *picture.shape))] * len(clips)
        else:
            from actdecode.video.film import Film

            yield from Film(first.path).sample([clip.span for clip in clips], moments, short)


def thumbnail(clip: Clip, size: int) -> Array:
    """Return the clip's middle frame as (height, width, 3) uint8 RGB, with a long side of `size` pixels."""
    return _contained(read_frames(clip, [0.5], size), size)


def thumbnails(clips: Sequence[Clip], size: int, cpus: int) -> dict[int, Array]:
    """Return the `thumbnail` of each clip that can be read, by its number. A film is decoded once."""

    def of_file(group: list[Clip]) -> dict[Clip, Array]:
        return {
            c: _contained(frames, size) for c, frames in zip(group, _read(group, [0.5], size), strict=True)
        }

    found: dict[Clip, Array] = {}
    for outcome in ahead(attempt(of_file), by_file(clips), cpus):
        found |= {} if isinstance(outcome, InputError) else outcome
    return {number: found[clip] for number, clip in enumerate(clips) if clip in found}


def _contained(frames: Array, size: int) -> Array:
    return np.asarray(ImageOps.contain(Image.fromarray(frames[0]), (size, size)))


def require_readable(clips: Sequence[Clip]) -> None:
    """Refuse clips that do not open, naming them all at once."""
    outcomes = ahead(attempt(_open), by_file(clips), Runner().cpus)
    refuse([outcome for outcome in outcomes if isinstance(outcome, InputError)])


def refuse(errors: Sequence[InputError]) -> None:
    """Raise one error for several unreadable clips, if there are any."""
    lines = list(dict.fromkeys(map(str, errors)))
    if len(lines) > MOST_NAMED:
        lines[MOST_NAMED:] = [f"{len(lines) - MOST_NAMED} more clips cannot be read."]
    if lines:
        raise InputError("\n".join(lines))


def _open(clips: Sequence[Clip]) -> None:
    with _naming(first := clips[0]):
        if first.is_picture:
            with Image.open(first.path) as picture:
                picture.verify()
        else:
            from actdecode.video.film import Film

            film = Film(first.path)
            if spans := [clip.span for clip in clips if clip.start or clip.end]:
                film.survey(spans)


def _read_picture(clip: Clip, short: int) -> Array:
    with Image.open(clip.path) as file:
        picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith("I;16") or (picture.mode, file.format) == ("I", "PNG"):
        # Pillow would clip 16 bits to white. Its older versions read those of a PNG as 32.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:  # what lies under a transparent pixel is arbitrary
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, GREY), picture.convert("RGBA"))
    return np.asarray(ImageOps.cover(picture.convert("RGB"), (short, short), Image.Resampling.BILINEAR))


@contextmanager
def _naming(clip: Clip) -> Iterator[None]:
    """Turn whatever a decoder raises into a message about the clip."""
    if not (clip.path.is_file() or clip.path.is_symlink()):
        raise InputError(f"{clip.path}: there is no such file, for the clip {clip.name!r}.")
    fetched(clip.path)
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # FFmpeg and Pillow raise many kinds, down to SyntaxError
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{clip.path} does not decode ({cause}). Replace the file of the clip {clip.name!r}, "
            "or convert it to H.264 MP4 or PNG."
        ) from error
