"""Protocols: what is new at test time. Only they split samples into training and test."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from actdecode.data import Array, InputError, Responses, suggest
from actdecode.data.findings import Meaning
from actdecode.data.names import plain_name
from actdecode.evaluation.calibration import calibrated
from actdecode.evaluation.folds import Fold, Split
from actdecode.evaluation.meanings import meaning_of
from actdecode.evaluation.nulls import Null, nulls_of
from actdecode.evaluation.partitions import Folds, partition
from actdecode.store.settings import Settings, Several

DRAWN_BY_US = ("subject", "stimulus", "action", "run")
"""Splitting by any other column is the user's word that its values were measured independently."""

Column = Annotated[str, AfterValidator(str.strip), Field(min_length=1)]
Value = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]
Filter = dict[Column, Several[Value]]


class Protocol(Settings):
    """A way to split samples into training and test. To add one, subclass this and write `splits`.

    Its null and its words follow from what its folds hold out, unless it writes those too.
    """

    def splits(self, responses: Responses, settings: Folds) -> Iterator[Split]:
        """Yield each split of the responses.

        Parameters
        ----------
        responses
            All the samples, with what is decoded in the column ``action``. Only their labels may be read.
        settings
            How finely the user wants the data split. A protocol may ignore it.
        """
        raise NotImplementedError

    def prepare(self, responses: Responses) -> Responses:
        """Return the responses with the roles that this protocol gives them."""
        return responses

    def nulls(self, responses: Responses, folds: Sequence[Fold]) -> list[Null]:
        """Return the null hypotheses that a result must reject, the main one first."""
        return nulls_of(responses, folds)

    def meaning(self, responses: Responses, folds: Sequence[Fold]) -> Meaning:
        """Return what the protocol asks and shows, in words."""
        return meaning_of(responses, folds)

    def renamed(self, rename: Callable[[str], str]) -> Self:
        """Return the protocol with each column that it names renamed."""
        return self


class HoldOut(Protocol):
    """Leaves out each value of some columns in turn, as ``HoldOut("subject", "run")`` does."""

    hold_out: Several[Column] = ()
    """No value of any of these columns is in both training and test. It may be empty."""
    train: Filter = Field(default_factory=dict)
    """Train only on the samples with these values, as `{ task = "movie" }`. A column may have a list."""
    test: Filter = Field(default_factory=dict)
    """Test only the samples with these values. The reverse direction is not run."""
    calibrate: bool | Filter = False
    """Fit the decoder to each test subject, on their own labelled samples. `true` takes their other sets or runs,
    and a filter such as `{ run = "1" }` names the samples."""
    within: Column | None = None
    """A column, such as `subject`, each value of which gets a decoder of its own."""
    cv: Any = Field(None, exclude=True)
    """In Python, a scikit-learn splitter to use in place of `hold_out`."""
    groups: Column | None = None
    """The column that `cv` gets as its groups."""

    def __init__(self, *hold_out: str, **settings: Any) -> None:
        super().__init__(**({"hold_out": hold_out} if hold_out else {}), **settings)

    @model_validator(mode="after")
    def _splits_something(self) -> Self:
        if self.cv is not None and (self.hold_out or not hasattr(self.cv, "split")):
            raise ValueError("'cv' is a scikit-learn splitter, given in Python in place of 'hold_out'")
        if self.groups and self.cv is None:
            raise ValueError("'groups' goes with 'cv'. To hold out a column, name it in 'hold_out'")
        if not (self.hold_out or self.train or self.test or self.cv is not None):
            raise ValueError("name the columns to leave out in 'hold_out', or give 'train' and 'test'")
        if self.within in self.hold_out:
            raise ValueError(f"{self.within!r} cannot be both held out and 'within'")
        if self.calibrate and "subject" not in (*self.hold_out, self.groups):
            raise ValueError("'calibrate' is for a subject who is new, so add 'subject' to 'hold_out'")
        return self

    def __str__(self) -> str:
        parts = [f"new {' and '.join(self.hold_out)}"] if self.hold_out else []
        if self.cv is not None:
            parts.append(self._splitter_name())
        if self.train:
            parts.append(f"from {_words(self.train)}")
        if self.test:
            parts.append(f"to {_words(self.test)}")
        if self.within:
            parts.append(f"within {self.within}")
        if self.calibrate:
            parts.append("calibrated")
        return ", ".join(parts)

    def _splitter_name(self) -> str:
        return type(self.cv).__name__ + (f" by {self.groups}" if self.groups else "")

    def renamed(self, rename: Callable[[str], str]) -> Self:
        def new(name: Any) -> Any:
            if isinstance(name, dict):
                return {new(column): values for column, values in name.items()}
            if isinstance(name, tuple):
                return tuple(map(new, name))
            return rename(name) if isinstance(name, str) else name

        return self.model_copy(update={field: new(value) for field, value in self if field != "cv"})

    def prepare(self, responses: Responses) -> Responses:
        if "action" in self.hold_out:  # new actions are scarce, so every one is used
            return responses.assign(role="")
        if isinstance(self.calibrate, dict) and not set(self.calibrate) & set(self.hold_out):
            # What is named for training, such as a film that is later recalled, does more than calibrate.
            only = _matching(responses, self.calibrate)
            if self.train:
                only &= ~_matching(responses, self.train)
            return responses.assign(role=np.where(only, "calibration", ""))
        return responses

    def meaning(self, responses: Responses, folds: Sequence[Fold]) -> Meaning:
        return meaning_of(responses, folds, _words(self.train), _words(self.test), self.within or "")

    def splits(self, responses: Responses, settings: Folds) -> Iterator[Split]:
        labels = replace(responses, values=responses.values[:, :0])
        train, test = _matching(labels, self.train), _matching(labels, self.test)
        if not self.hold_out and self.cv is None:  # a side that is not named is all the rest
            train, test = train if self.train else ~test, test if self.test else ~train
        if self.calibrate:  # a person is aligned to the others' responses to the same videos
            train |= labels.label("role") == "calibration"
        chosen = np.zeros_like(test)
        if isinstance(self.calibrate, dict):
            chosen = _matching(labels, self.calibrate)

        scopes = labels.label(self.within) if self.within else np.full(len(labels), "")
        used = train | test | chosen
        for scope in pd.unique(scopes[used]):
            rows = np.flatnonzero(used & (scopes == scope))
            for split in self._splits(
                labels[rows], train[rows], (test & ~chosen)[rows], chosen[rows], settings
            ):
                name = ", ".join(filter(None, [scope, split.name])) or "test"
                calibration = None if split.calibration is None else rows[split.calibration]
                if calibration is not None and not len(calibration) and len(rows[split.test]):
                    raise InputError(
                        f"the fold {name!r} has no responses to calibrate on. Give some stimuli the role "
                        "'calibration', or give the responses two or more sets or runs."
                    )
                yield replace(
                    split, name=name, train=rows[split.train], test=rows[split.test], calibration=calibration
                )

    def _splits(
        self, labels: Responses, train: Array, test: Array, chosen: Array, settings: Folds
    ) -> Iterator[Split]:
        """Split one scope. The masks say which samples the filters allow on each side, and choose to calibrate on."""
        subject = labels.label("subject")
        for split, unheld in self._by_columns(labels, settings) if self.cv is None else self._by_cv(labels):
            own = np.isin(subject, subject[split.test])
            split = replace(split, train=split.train & train, test=split.test & test)
            if not split.test.any():
                continue
            if isinstance(self.calibrate, dict):
                vouched = split.independent or not set(self.calibrate) <= set(DRAWN_BY_US)
                yield replace(split, calibration=own & chosen, independent=vouched)
            elif self.calibrate:
                yield from calibrated(labels, replace(split, calibration=own & unheld & train), settings)
            else:
                yield split

    def _by_columns(self, labels: Responses, settings: Folds) -> Iterator[tuple[Split, Array]]:
        """Yield each split, and the samples that are on its training side in all but their subject."""
        partitions = [partition(column, labels, settings) for column in self.hold_out]
        for column, found in zip(self.hold_out, partitions, strict=True):
            if len(set(found.parts)) < 2 and not self.within:
                raise InputError(
                    f"holding out {column!r} would leave nothing to train on, since all the responses that it uses "
                    f"are in {found.parts[0]}."
                )
        nouns = tuple(found.noun for found in partitions)
        vouched = not partitions or any(found.independent for found in partitions)
        of_subject = np.array([column == "subject" for column in self.hold_out], bool)
        for names in product(*(pd.unique(found.parts) for found in partitions)):
            inside = np.empty((len(partitions), len(labels)), bool)
            for row, (found, name) in enumerate(zip(partitions, names, strict=True)):
                inside[row] = found.parts == name
            held = inside.sum(axis=0)
            split = Split(", ".join(names), held == 0, held == len(names), None, nouns, vouched)
            yield split, inside[~of_subject].sum(axis=0) == 0

    def _by_cv(self, labels: Responses) -> Iterator[tuple[Split, Array]]:
        groups = labels.label(self.groups) if self.groups else None
        noun = f"fold of {self._splitter_name()}"
        vouched = self.groups not in (None, *DRAWN_BY_US)
        try:
            sides = list(self.cv.split(labels.values, labels.label("action"), groups))
        except ValueError as error:
            raise InputError(f"{type(self.cv).__name__} cannot split these responses: {error}") from error
        rows = np.arange(len(labels))
        for number, (train, test) in enumerate(sides, start=1):
            split = Split(f"fold {number}", np.isin(rows, train), np.isin(rows, test), None, (noun,), vouched)
            yield split, np.ones(len(labels), bool)


PRESETS = {
    "new-subject": HoldOut("subject"),
    "new-video": HoldOut("subject", "set"),
    "new-action": HoldOut("subject", "action"),
    "calibrated": HoldOut("subject", calibrate=True),
    "calibrated-new-video": HoldOut("subject", "set", calibrate=True),
    "within-subject": HoldOut("run", within="subject"),
}


def preset(name: str) -> Protocol:
    """Return the protocol that a name stands for."""
    if name not in PRESETS:
        raise InputError(f"There is no protocol {name!r}. {suggest(str(name), PRESETS)}")
    return PRESETS[name]


def _matching(labels: Responses, rule: Filter) -> Array:
    """Return a mask of the samples that have one of the listed values in every column of a filter."""
    matching = np.ones(len(labels), bool)
    for column, values in rule.items():
        code, known = pd.factorize(labels.label(column))
        plain = [plain_name(name) for name in known]
        for value in values:
            if plain_name(value) not in plain:
                raise InputError(f"no response has {column} = {value!r}. {suggest(value, known.tolist())}")
        matching &= np.isin(plain, [plain_name(value) for value in values])[code]
    return matching


def _words(rule: Filter) -> str:
    return " and ".join(f"{column} = {' or '.join(values)}" for column, values in rule.items())
