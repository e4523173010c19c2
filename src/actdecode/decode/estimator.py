"""A decoder as a scikit-learn classifier."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from actdecode.data import Array, Responses, Space
from actdecode.data.loading import Niimg, require_plain
from actdecode.data.masks import are_images
from actdecode.decode.decoder import Decoder
from actdecode.decode.models.base import validate_test, validate_training


class ActionClassifier(ClassifierMixin, BaseEstimator):
    """Wraps a `Decoder` that needs no video features, for pipelines and cross-validation.

    Parameters
    ----------
    decoder
        By default, the default decoder.
    space
        Where the columns lie, if that is known: a `Space`, a mask image, its path or a nilearn masker.
        ``X`` may also be images, from which it takes the voxels.
    batch
        Scale the rows given to `predict` by their own mean and spread. They must then be one person's whole,
        varied session. By default each row is treated on its own.
    """

    def __init__(
        self, decoder: Decoder | None = None, space: Space | Niimg | None = None, batch: bool = False
    ) -> None:
        self.decoder = decoder
        self.space = space
        self.batch = batch

    def fit(
        self, X: ArrayLike, y: ArrayLike, subjects: ArrayLike = "", stimuli: ArrayLike | None = None
    ) -> Self:
        """Fit on (samples, voxels) responses and their actions, and if known their subjects and stimuli."""
        space = self.space
        if are_images(X):
            found = Responses.of(X, space)
            X, space = found.values, found.space
        values, action, self.classes_ = validate_training(self, X, y)
        stimulus = action if stimuli is None else stimuli
        responses = Responses.of(values, space, subject=subjects, stimulus=stimulus, action=action)
        self.fitted_ = (self.decoder or Decoder()).fit(responses)
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return (samples, classes) probabilities."""
        check_is_fitted(self)
        if are_images(X):
            require_plain(self.space)
        # As under `evaluate`, an odd test subject is scored and not refused.
        rows = self.fitted_.prepare(X if are_images(X) else validate_test(self, X), self.batch)
        return np.exp(self.fitted_.log_probabilities(rows, self.fitted_.actions, "same", self.batch))

    def predict(self, X: ArrayLike) -> Array:
        """Return each sample's likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
