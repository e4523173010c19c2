"""Motion energy (Adelson & Bergen 1985): a model of early motion vision that has no weights to download."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from actdecode.data import Array, Arrays, InputError
from actdecode.video.clips import Clip
from actdecode.video.encoder import Encoder
from actdecode.video.frames import View
from actdecode.video.settings import BackboneSettings

VIEW = View(24, 64)
LAYERS = ("energy", "motion")
LUMA = np.array([0.299, 0.587, 0.114], np.float32) / 255
SPATIAL = (4, 8, 16)
"""Cycles per image."""

TEMPORAL = 1 / 6
"""Cycles per frame."""

DIRECTIONS = 8
PLACES = 16
"""Filter centres along each side."""

MOMENTS = 8
"""Filter centres in time."""

FLOOR = 1e-3
"""The response to a contrast too faint to see."""


def check(settings: BackboneSettings, clips: Sequence[Clip]) -> None:
    """Refuse unknown layers, and too few frames or pixels to hold the filters."""
    settings.choose_layers(LAYERS)
    if (settings.frames or VIEW.frames) < MOMENTS or (settings.size or VIEW.size) < 3 * max(SPATIAL):
        raise InputError(
            f"motion-energy needs at least {MOMENTS} frames of {3 * max(SPATIAL)} px. "
            "Raise features.frames and features.size, or remove them."
        )


def identify(settings: BackboneSettings) -> object:
    """Return the filters' parameters."""
    return settings.backbone, SPATIAL, TEMPORAL, DIRECTIONS, PLACES, MOMENTS, FLOOR


def load(settings: BackboneSettings) -> Encoder:
    """Return the filter bank."""
    view = View(settings.frames or VIEW.frames, settings.size or VIEW.size)
    encoding = partial(encode, length=view.frames, grid=settings.grid)
    return Encoder("motion energy", view, lambda machine: encoding, LAYERS)


def encode(frames: Array, length: int, grid: int) -> Arrays:
    """Return two layers for (length or 1, size, size, 3) uint8 frames.

    ``energy`` is the log response of each static and moving filter, in each cell of a grid. ``motion``
    ignores place and contrast: it is the net flow's drift, expansion, rotation and shear at each moment.
    """
    static, moving = responses(np.broadcast_to(frames @ LUMA, (length, *frames.shape[1:3])))
    maps = np.concatenate([static, moving], axis=1).mean(axis=2)
    cells = np.array_split(np.arange(PLACES), grid)
    energy = [maps[..., rows, :][..., columns].mean((-2, -1)) for rows in cells for columns in cells]
    layers = np.log1p(np.stack(energy, axis=-1) / FLOOR), _flow(moving.sum(axis=0))
    return {name: layer.ravel().astype(np.float32) for name, layer in zip(LAYERS, layers, strict=True)}


def responses(luminance: Array) -> tuple[Array, Array]:
    """Return the amplitudes of static and of moving Gabor filters for (frames, size, size) luminance.

    Each is (scales, directions, moments, places, places). Directions turn clockwise from rightward; the
    static filters have half as many. A Gabor is a product of one filter per axis, so it takes three products.
    """
    length, size, _ = luminance.shape
    mean = luminance.mean(axis=0)
    static = np.empty((len(SPATIAL), DIRECTIONS // 2, MOMENTS, PLACES, PLACES))
    moving = np.empty((len(SPATIAL), DIRECTIONS, MOMENTS, PLACES, PLACES))
    steady, forward = (_gabors(length, MOMENTS, rate, 0.3 / TEMPORAL) for rate in (0, TEMPORAL))
    forward -= steady * forward.sum(axis=1, keepdims=True)  # so that a still scene gives no response
    for (scale, cycles), turn in itertools.product(enumerate(SPATIAL), range(DIRECTIONS // 2)):
        angle, frequency = 2 * np.pi * turn / DIRECTIONS, cycles / size
        down, across = (
            _gabors(size, PLACES, frequency * f(angle), 0.5 / frequency) for f in (np.sin, np.cos)
        )
        filtered = down @ (luminance - mean.mean()) @ across.T
        static[scale, turn] = np.abs(np.tensordot(steady, filtered, 1))
        moving[scale, turn] = np.abs(np.tensordot(forward.conj(), filtered, 1))
        moving[scale, turn + DIRECTIONS // 2] = np.abs(np.tensordot(forward, filtered, 1))
    return static, moving


def _gabors(length: int, count: int, frequency: float, width: float) -> Array:
    """Return (count, length) complex waves under Gaussian windows of unit sum, evenly placed."""
    offsets = np.arange(length) + 0.5 - (np.arange(count)[:, None] + 0.5) * length / count
    windows = np.exp(-0.5 * (offsets / width) ** 2)
    waves = windows / windows.sum(axis=1, keepdims=True) * np.exp(2j * np.pi * frequency * offsets)
    return waves.astype(np.complex64)


def _flow(moving: Array) -> Array:
    """Return (moments, 3, 2) measures of the flow in (directions, moments, places, places) amplitudes.

    With places and flow as complex numbers, drift is the mean flow; expansion and rotation are the real and
    imaginary parts of its correlation with place; and shear is its correlation with the mirrored place.
    """
    energy = moving**2
    flow = np.tensordot(np.exp(2j * np.pi * np.arange(DIRECTIONS) / DIRECTIONS), energy, 1)
    weight = energy.sum(axis=0) + FLOOR**2 / PLACES**2
    total = weight.sum(axis=(1, 2), keepdims=True)
    place = np.arange(PLACES) + 1j * np.arange(PLACES)[:, None]
    place = place - (weight * place).sum(axis=(1, 2), keepdims=True) / total
    place /= np.sqrt((weight * np.abs(place) ** 2).sum(axis=(1, 2), keepdims=True) / total)
    measures = np.stack(
        [(flow / total * pattern).sum(axis=(1, 2)) for pattern in (1, place.conj(), place)], 1
    )
    return np.stack([measures.real, measures.imag], axis=-1)
