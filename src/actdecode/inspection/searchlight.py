"""Where in the brain actions can be told apart: a nearest-centroid classifier around each voxel or vertex."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Responses
from actdecode.data.codec import storable
from actdecode.data.metrics import membership
from actdecode.evaluation import Folds, Protocol
from actdecode.evaluation.design import Design, Siblings
from actdecode.evaluation.evaluating import design_for, require_permutations
from actdecode.evaluation.loop import over_folds
from actdecode.evaluation.nulls import Null
from actdecode.evaluation.permutation import Relabeller
from actdecode.evaluation.timeline import codes
from actdecode.fmri.meshes import Mesh, read_meshes
from actdecode.inspection.centroids import by_voxel, scale_sides, score_centroids
from actdecode.inspection.neighbourhoods import Neighbourhoods
from actdecode.store.runner import Runner

USUAL = 99
"""The number of permutations."""
QUICK_SECONDS = 60
"""The most that they may be expected to take, on one core, to run without being asked for."""
CENTROIDS = 128
"""Relabellings are scored together, up to this many centroids at once."""
MOST_HELD = 1 << 25
"""The numbers that all folds' maps of one batch of permutations may hold."""


@storable
@dataclass(frozen=True, eq=False)
class SearchlightMaps:
    """What a searchlight found.

    Attributes
    ----------
    accuracy : (voxels,)
        Top-1, as a mean over subjects.
    p : (voxels,) or None
        Corrected for all voxels together, by the maximum statistic. None if there were no permutations.
    """

    accuracy: Array
    p: Array | None = None


def searchlight_map(
    responses: Responses,
    protocol: str | Protocol = "new-subject",
    radius: float = 8,
    folds: Folds | None = None,
    *,
    meshes: Mapping[str, Any] | None = None,
    label: str = "action",
) -> Array:
    """Return the (voxels,) top-1 accuracy of a nearest-centroid classifier around each voxel or vertex.

    Parameters
    ----------
    responses, protocol, folds, label
        As for `evaluate`. All subjects must share their voxels.
    radius
        In mm: of a sphere in a volume, and along the mesh on a surface.
    meshes
        For surfaces: the ``left`` and the ``right`` mesh, as files or as nilearn's meshes.
    """
    return searchlight_test(responses, protocol, radius, folds, 0, meshes=meshes, label=label).accuracy


def searchlight_test(
    responses: Responses,
    protocol: str | Protocol = "new-subject",
    radius: float = 8,
    folds: Folds | None = None,
    permutations: int = USUAL,
    *,
    meshes: Mapping[str, Any] | None = None,
    label: str = "action",
    seed: int = 0,
) -> SearchlightMaps:
    """Return `searchlight_map` as ``accuracy``, and the family-wise corrected (voxels,) p-values as ``p``.

    Every searchlight is refitted on `permutations` relabellings under the protocol's null, which `seed` sets. A design
    whose runs or times give the labels away is refused, since no permutation test of it is valid.
    """
    require_permutations(permutations, 0)
    design = design_for(responses, protocol, label, folds)
    searchlight = Searchlight.of(design, radius, read_meshes(meshes, responses.space))
    if permutations:
        design.require_unconfounded()
    return searchlight.run(permutations, seed, Runner())


@dataclass(frozen=True, eq=False)
class Searchlight:
    """A searchlight under a protocol, checked and ready to run."""

    design: Design
    neighbourhoods: Neighbourhoods

    @classmethod
    def of(cls, design: Design, radius: float, meshes: Mapping[str, Mesh]) -> Self:
        """Refuse a design or a space in which no searchlight can run."""
        if design.meaning.zero_shot:
            raise InputError(
                "A searchlight needs a protocol that tests the actions that it trains on. Use one other than "
                "'new-action', or remove evaluation.searchlight."
            )
        if not design.responses.shares_space:
            raise InputError(
                "A searchlight needs the same voxels in every subject. Put them in one space, or remove "
                "evaluation.searchlight."
            )
        return cls(design, Neighbourhoods(design.responses.space, radius, meshes))

    @property
    def null(self) -> Null:
        """The protocol's main null or, for a film, its rotation in time. A shuffle of a film spreads too little."""
        return next((null for null in self.design.nulls if null.rotates), self.design.nulls[0])

    @property
    def is_quick(self) -> bool:
        """Whether the usual number of permutations is affordable. It is judged from sizes, never from a clock."""
        work, width = 0.0, self.neighbourhoods.width
        for folds in self.design.siblings:
            tests = sum(len(fold.test) for fold in folds)
            work += len(folds[0].actions) * (tests * (width + 30) + 30 * width + len(folds[0].train))
        return USUAL * 5e-11 * work * len(self.design.responses.space) <= QUICK_SECONDS

    def run(self, permutations: int, seed: int, runner: Runner) -> SearchlightMaps:
        """Map the accuracy, and compare it with the best voxel under each of some relabellings."""
        responses = self.design.responses
        accuracy, gain = self._maps([np.arange(len(responses))], runner, "Searchlight")[:, 0]
        if not permutations:
            return SearchlightMaps(accuracy)
        relabeller, best = Relabeller.of(self.null, responses), []
        step = max(1, MOST_HELD // (2 * len(self.design.siblings) * len(gain)))
        for start in range(0, permutations, step):
            relabellings = [relabeller.indices(seed, n) for n in range(permutations)[start : start + step]]
            best += self._maps(relabellings, runner, "Searchlight: permutations")[1].max(axis=1).tolist()
        as_good = permutations - np.searchsorted(np.sort(best), gain - 1e-6)
        return SearchlightMaps(accuracy, (1 + as_good) / (1 + permutations))

    def _maps(self, relabellings: Sequence[Array], runner: Runner, title: str) -> Array:
        """Return (2, relabellings, voxels): the accuracy, and its distance from its own chance level."""
        work, memory = partial(self._search, relabellings), 3 * self.design.responses.values.nbytes
        return np.sum(over_folds(self.design, work, None, runner.here, title, memory=memory), axis=0)

    def _search(self, relabellings: Sequence[Array], folds: Siblings) -> Array:
        """Return some folds' share of `_maps`."""
        responses, everyone = self.design.responses, self.design.tested
        scored = folds[0].train[responses.label("role")[folds[0].train] != "calibration"]
        tested = np.concatenate([fold.test for fold in folds])
        train, test = scale_sides(responses, scored, folds)
        label, labels = pd.factorize(responses.samples["action"])
        shown, subject = membership(labels, folds[0].actions), codes(responses.samples["subject"])
        counts = np.bincount(subject[everyone])
        weight = 1 / (counts[subject[tested], None] * np.count_nonzero(counts))

        def worth(truth: Array) -> Array:
            """Return (2, tests, actions): what each answer adds to the accuracy, and to that less its chance level."""
            shares = np.zeros((len(counts), truth.shape[1]))
            np.add.at(shares, subject[everyone], truth[everyone] / counts[subject[everyone], None])
            return weight * np.array([truth[tested], truth[tested] - shares[subject[tested]]])

        samples, maps, step = by_voxel(test), [], max(1, CENTROIDS // shown.shape[1])
        for start in range(0, len(relabellings), step):
            truths = shown[label[np.array(relabellings[start : start + step])]]
            worths = np.stack([worth(truth) for truth in truths], axis=2)
            maps.append(score_centroids(train, truths[:, scored], samples, worths, self.neighbourhoods))
        return np.concatenate(maps, axis=1)
