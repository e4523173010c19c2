"""A decoder as a scikit-learn classifier."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from actdecode.data import Array, Responses, Space
from actdecode.decode.decoder import Decoder


class ActionClassifier(ClassifierMixin, BaseEstimator):
    """Wraps a `Decoder` that needs no video features, for pipelines and cross-validation.

    Parameters
    ----------
    decoder
        By default, the default decoder.
    space
        Where the columns lie, if that is known.
    batch
        Scale the rows given to `predict` by their own mean and spread. They must then be one person's whole,
        varied session. By default each row is treated on its own.
    """

    def __init__(
        self, decoder: Decoder | None = None, space: Space | None = None, batch: bool = False
    ) -> None:
        self.decoder = decoder
        self.space = space
        self.batch = batch

    def fit(
        self, X: ArrayLike, y: ArrayLike, subjects: ArrayLike = "", stimuli: ArrayLike | None = None
    ) -> Self:
        """Fit on (samples, voxels) responses and their actions, and if known their subjects and stimuli."""
        values, labels = validate_data(self, X, y, dtype=np.float32, ensure_min_samples=2)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("Decoding needs at least two actions, but y has one class.")
        action = np.char.zfill(codes.astype(str), 9)  # names that sort as the classes do
        stimulus = action if stimuli is None else stimuli
        responses = Responses.of(values, self.space, subject=subjects, stimulus=stimulus, action=action)
        self.fitted_ = (self.decoder or Decoder()).fit(responses)
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return (samples, classes) probabilities."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float32, reset=False)
        return self.fitted_.predict(values, videos="same", batch=self.batch).to_numpy()

    def predict(self, X: ArrayLike) -> Array:
        """Return each sample's likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
