"""The searchlight beside nilearn's, with the same classifier, on one thread."""

import warnings
from collections.abc import Iterator

import nibabel as nib
import numpy as np
from harness import Row, measure
from nilearn.decoding import SearchLight
from sklearn.neighbors import NearestCentroid
from threadpoolctl import threadpool_limits

from actdecode import Responses, Runner, Space
from actdecode.decode.preprocessing.scaling import Scaler
from actdecode.evaluation.design import Design
from actdecode.inspection.searchlight import Searchlight

RADIUS, ACTIONS, VIDEOS = 6.0, 39, 78


def rows(quick: bool) -> Iterator[Row]:
    side, subjects = (6, 4) if quick else (12, 13)
    rng, mask, affine = np.random.default_rng(0), np.ones((side,) * 3, bool), np.diag([3.0, 3, 3, 1])
    subject, video = np.divmod(np.arange(subjects * VIDEOS), VIDEOS)
    action = video % ACTIONS
    values = 0.4 * rng.normal(size=(ACTIONS, mask.size))[action] + rng.normal(size=(len(action), mask.size))
    responses = Responses.of(values, Space.from_mask(mask, affine), subject=subject, action=action)
    splits = [(np.flatnonzero(subject != n), np.flatnonzero(subject == n)) for n in range(subjects)]

    def search(permutations: int) -> np.ndarray:
        searchlight = Searchlight.of(Design.of(responses, "new-subject"), RADIUS, {})
        return searchlight.run(permutations, 0, Runner(workers=1)).accuracy

    scaled = np.vstack([Scaler.fit(rows)(rows) for rows in np.split(responses.values, subjects)])
    image = nib.Nifti1Image(scaled.T.reshape(*mask.shape, -1), affine)
    peer = SearchLight(
        nib.Nifti1Image(mask.astype(np.uint8), affine),
        radius=RADIUS,
        estimator=NearestCentroid(),
        cv=splits,
        scoring="accuracy",
    )
    maps = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        ours = measure(lambda: maps.append(search(0)), 3)
        tested = measure(lambda: search(99))
        theirs = measure(lambda: peer.fit(image, action))
    work = (
        f"Searchlight: {mask.size:,} voxels, {subjects} folds, {ACTIONS} actions, {RADIUS:g} mm, one thread"
    )
    note = f"Simulated. The maps differ by at most {np.abs(maps[0] - peer.scores_[mask]).max():.4f}."
    yield Row(work, ours, "nilearn SearchLight with NearestCentroid", theirs, note)
    yield Row("The same, with 99 permutations for corrected p-values", tested, note="Simulated.")
