"""Where in the brain actions can be told apart: a nearest-centroid classifier in a sphere at each voxel."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from actdecode.data import Array, InputError, Responses, Space

LARGEST_SPHERE = 20_000
CHUNK = 1 << 20
"""The numbers that one pass over some spheres may hold."""


def searchlight(folds: Iterable[tuple[Responses, Responses]], radius_mm: float) -> Array:
    """Return each voxel's accuracy at naming the `action`, averaged over folds.

    Parameters
    ----------
    folds
        Pairs of training and test responses, already scaled, in one volume space. They are taken one at a
        time, so a generator keeps one fold in memory.
    radius_mm
        A sphere holds the voxels of the space whose centres are at most this far from its own.

    Returns
    -------
    (voxels,) float
        A test sample counts as right where its action's training mean is the nearest, by Euclidean distance.
    """
    accuracies, spheres = [], None
    for train, test in folds:
        spheres = spheres or Spheres(train.space, radius_mm)
        if not (spheres.cover(train.space) and spheres.cover(test.space)):
            raise InputError("A searchlight needs the same voxels in all training and test responses.")
        accuracies.append(_accuracy(train, test, spheres))
    if not accuracies:
        raise InputError("A searchlight needs at least one fold.")
    return np.mean(accuracies, axis=0)


class Spheres:
    """The neighbours of each voxel of a space, looked up on demand."""

    def __init__(self, space: Space, radius_mm: float) -> None:
        ijk = space.ijk
        if ijk is None or space.affine is None:
            raise InputError(
                "A searchlight needs to know where every voxel lies in a volume, but these responses are "
                "on a surface or in bare arrays. Give them as NIfTI files, or decode by region instead."
            )
        axes = space.affine[:3, :3]
        most = (LARGEST_SPHERE * abs(np.linalg.det(axes)) * 3 / (4 * np.pi)) ** (1 / 3)
        if not 0 < radius_mm <= most:
            raise InputError(
                f"The searchlight's radius is {radius_mm:g} mm. On this grid it must be above 0 and at most "
                f"{int(most)} mm (spheres of {LARGEST_SPHERE:,} voxels)."
            )
        radius = radius_mm * (1 + 1e-6)  # so that an affine's rounding never drops the sphere's outer shell
        reach = np.minimum(radius * np.linalg.norm(np.linalg.inv(axes), axis=1), np.ptp(ijk, axis=0))
        reach = reach.astype(int)
        steps = np.array(list(product(*(range(-n, n + 1) for n in reach))))
        steps = steps[np.linalg.norm(steps @ axes.T, axis=1) <= radius]

        # A grid with a margin, which holds each voxel's column, and one past the last wherever there is none.
        grid = np.full(ijk.max(axis=0) + 1 + 2 * reach, len(space), np.int32)
        grid[tuple((ijk + reach).T)] = np.arange(len(space))
        strides = np.array(grid.strides) // grid.itemsize
        self.space, self.grid = space, grid.ravel()
        self.centres, self.steps = (ijk + reach) @ strides, steps @ strides

    def cover(self, space: Space) -> bool:
        """Say whether a space has the same voxels, in the same order."""
        return space == self.space

    def __getitem__(self, voxels: slice) -> Array:
        """Return the (voxels, sphere size) columns around some voxels."""
        return self.grid[self.centres[voxels, None] + self.steps]


def _accuracy(train: Responses, test: Responses, spheres: Spheres) -> Array:
    labels = train.label("action")
    actions = np.unique(labels)
    truth = test.label("action")[:, None] == actions
    if len(actions) < 2 or not truth.any():
        raise InputError(
            "A searchlight needs two or more training actions, and test samples of those actions. Use a "
            "protocol other than 'new-action'."
        )
    answers = np.where(truth.any(axis=1), truth.argmax(axis=1), -1)
    means = np.array([train.values[labels == action].mean(axis=0, dtype=float) for action in actions])
    centre = means.mean(axis=0)  # distances ignore it, and float32 is more exact without it
    centroids, samples = (_by_voxel(rows, centre) for rows in (means, test.values))
    halved = np.square(centroids) / 2

    # The nearest centroid has the highest x.m - m.m / 2, so each sphere is one small matrix product.
    size = len(spheres.steps) * (len(test) + 2 * len(actions)) + len(test) * len(actions)
    accuracy, step = np.empty(len(centre)), max(1, CHUNK // size)
    for start in range(0, len(centre), step):
        columns = spheres[start : start + step]
        scores = samples[columns].transpose(0, 2, 1) @ centroids[columns]
        scores -= halved[columns].sum(axis=1, keepdims=True)
        accuracy[start : start + step] = (scores.argmax(axis=2) == answers).mean(axis=1)
    return accuracy


def _by_voxel(rows: Array, centre: Array) -> Array:
    """Return centred (rows, voxels) as (voxels + 1, rows). The last, all zero, stands for absent voxels."""
    table = np.zeros((len(centre) + 1, len(rows)), np.float32)
    np.subtract(rows.T, centre[:, None], out=table[:-1])
    return table
