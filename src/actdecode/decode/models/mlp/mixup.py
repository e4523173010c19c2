"""New training samples, blended from two subjects' responses to the same action."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, PositiveFloat

from actdecode.data import Array, InputError
from actdecode.store.settings import Settings

if TYPE_CHECKING:
    from scipy import sparse


class Mixup(Settings):
    """Adds one blend for each training sample, and keeps the originals."""

    alpha: PositiveFloat = 0.2
    """A sample's share of its blend is drawn from Beta(alpha, alpha)."""
    weight: float | None = Field(None, ge=0, le=1)
    """A fixed share, to use instead of drawing one."""

    def check(self, subjects: Array, actions: Array) -> None:
        """Refuse training samples with these (samples,) labels, if no two can be blended."""
        if len(set(zip(subjects, actions, strict=True))) == len(set(actions)):
            raise InputError(
                "Mixup blends two training subjects' responses to one action, but no action has responses "
                "from two. Remove mixup from this decoder, or use a protocol that trains on several subjects."
            )

    def mixing(self, subjects: Array, actions: Array, rng: np.random.Generator) -> "sparse.csr_array":
        """Return the (2n, n) matrix that turns n labelled rows into themselves, followed by their blends.

        Each row's partner is drawn evenly from the other subjects' rows of its action. A row that has none
        is repeated.
        """
        from scipy import sparse

        subjects, actions, rows = np.asarray(subjects), np.asarray(actions), np.arange(len(subjects))
        partners = rows.copy()
        for action in np.unique(actions):
            same = rows[actions == action]
            for subject in np.unique(subjects[same]):
                own = subjects[same] == subject
                if not own.all():
                    partners[same[own]] = rng.choice(same[~own], own.sum())
        n = len(rows)
        share = rng.beta(self.alpha, self.alpha, n) if self.weight is None else np.full(n, self.weight)
        places = np.r_[rows, n + rows, n + rows], np.r_[rows, rows, partners]
        return sparse.csr_array((np.r_[np.ones(n), share, 1 - share], places), shape=(2 * n, n))
