"""The searchlight beside nilearn's, with the same classifier, on one thread."""

import warnings
from collections.abc import Iterator

import nibabel as nib
import numpy as np
from harness import Row, measure
from nilearn.decoding import SearchLight
from sklearn.neighbors import NearestCentroid
from threadpoolctl import threadpool_limits

from actdecode.data import Responses, Space
from actdecode.inspection.searchlight import searchlight

RADIUS, ACTIONS, VIDEOS = 6.0, 39, 78


def rows(quick: bool) -> Iterator[Row]:
    side, subjects = (6, 4) if quick else (12, 13)
    rng, mask, affine = np.random.default_rng(0), np.ones((side,) * 3, bool), np.diag([3.0, 3, 3, 1])
    subject, video = np.divmod(np.arange(subjects * VIDEOS), VIDEOS)
    action = video % ACTIONS
    values = 0.4 * rng.normal(size=(ACTIONS, mask.size))[action] + rng.normal(size=(len(action), mask.size))
    responses = Responses.of(values, Space.from_mask(mask, affine), subject=subject, action=action)
    splits = [(np.flatnonzero(subject != n), np.flatnonzero(subject == n)) for n in range(subjects)]

    image = nib.Nifti1Image(responses.values.T.reshape(*mask.shape, -1), affine)
    peer = SearchLight(
        nib.Nifti1Image(mask.astype(np.uint8), affine),
        radius=RADIUS,
        estimator=NearestCentroid(),
        cv=splits,
        scoring="accuracy",
    )
    maps = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        ours = measure(
            lambda: maps.append(searchlight(((responses[a], responses[b]) for a, b in splits), RADIUS)), 3
        )
        theirs = measure(lambda: peer.fit(image, action))
    work = (
        f"Searchlight: {mask.size:,} voxels, {subjects} folds, {ACTIONS} actions, {RADIUS:g} mm, one thread"
    )
    note = f"Simulated. The maps differ by at most {np.abs(maps[0] - peer.scores_[mask]).max():.4f}."
    yield Row(work, ours, "nilearn SearchLight with NearestCentroid", theirs, note)
