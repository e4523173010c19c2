"""Brain responses, with the labels that travel with them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import pandas as pd

from actdecode.data.arrays import Array
from actdecode.data.codec import storable
from actdecode.data.errors import InputError, listing, suggest
from actdecode.data.loading import Niimg, is_image, is_masker
from actdecode.data.masks import as_matrix, resample_mask
from actdecode.data.rows import Rows
from actdecode.data.space import Space, commonest

LABELS = ("subject", "stimulus", "action", "run", "set", "role", "source")
"""The text columns that every sample has."""
TIMES = ("onset", "duration")
"""The columns of seconds that every sample has. All others are text."""
SCAN = ("subject", "session", "task", "run")
"""The columns that together name one run of the scanner."""
GIVEN_ACTION, GIVEN_STIMULUS = "given_action", "given_stimulus"
"""Where the columns ``action`` and ``stimulus`` go, if another label takes their place."""


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """Samples x voxels, with labels for each sample and the voxels' space. Build one with `Responses.of`.

    Attributes
    ----------
    values : (samples, voxels) float32
        Where subjects have different voxels, the narrower ones are padded with zeros on the right.
    samples
        One row per sample. It always has the text columns ``subject``, ``stimulus``, ``action``, ``run``,
        ``set``, ``role`` and ``source`` (the file that the sample came from), and ``onset`` and ``duration`` in
        seconds from the start of the run. Any further column is text. What is unknown is empty, or NaN.
    spaces
        Each subject's space: equal for subjects who share their voxels.
    notes
        What the data checks found, in sentences for the user.
    series
        For time series that subjects are to be aligned on, the z-scored (volumes, the subject's voxels) of each
        sample, with NaN for a missing volume. Otherwise empty. They go wherever their sample goes, and nowhere else.
    """

    values: Array
    samples: pd.DataFrame
    spaces: Mapping[str, Space]
    notes: tuple[str, ...] = ()
    series: tuple[Array, ...] = ()

    @classmethod
    def of(
        cls,
        values: Array | Niimg,
        space: Space | Niimg | None = None,
        notes: Sequence[str] = (),
        **labels: object,
    ) -> Self:
        """Label some responses.

        Parameters
        ----------
        values : (samples, voxels)
            An array or a DataFrame. Or images, with a sample in each volume: a nibabel image, a path, or a list.
        space
            Where the columns lie, or which voxels to take from images: a `Space`, a mask image, its path or a
            nilearn masker. Without it, images give the voxels that are not zero or NaN throughout.
        labels
            Any names, each with one value per sample or one for all. ``**table`` gives a DataFrame's columns.
            Where `stimulus` is missing, each action is taken to be one stimulus.

        Examples
        --------
        >>> Responses.of(np.ones((2, 5)), subject="s1", stimulus=["a.mp4", "b.mp4"], action=["run", "sit"])
        Responses(2 samples, 1 subjects, 2 stimuli, 5 voxels)
        """
        if any(isinstance(given, pd.DataFrame) for given in (space, notes, *labels.values())):
            raise InputError("Give a table of labels column by column: Responses.of(values, space, **table).")
        values, space = as_matrix(values, space)
        labels.setdefault("stimulus", labels.get("action", ""))
        labels = dict.fromkeys(LABELS, "") | dict.fromkeys(TIMES, np.nan) | labels
        samples = pd.DataFrame({name: _column(name, given, len(values)) for name, given in labels.items()})
        return cls(values, samples, dict.fromkeys(samples["subject"].unique(), space), tuple(notes))

    @classmethod
    def concat(cls, parts: Sequence["Responses"]) -> Self:
        """Stack responses that each have one space, joining voxels by their place in it.

        Only voxels that are present and finite in every part are kept, and a note counts the rest. They come in
        the order of the first part that is stored as most are. Subjects whose spaces do not all match keep their
        own voxels.
        """
        usual = commonest([part.space for part in parts])
        shared = all(part.space.matches(usual) for part in parts)
        groups: dict[str, list[Responses]] = {}
        for part in parts:
            for subject in [""] if shared else part.subjects:
                groups.setdefault(subject, []).append(part if shared else part.subject(subject))
        common = {owner: _common_space(group) for owner, group in groups.items()}
        notes = [note for part in parts for note in part.notes]
        notes += [note for _, note in common.values() if note]

        ordered = [(part, common[owner][0]) for owner, group in groups.items() for part in group]
        values = np.zeros((sum(map(len, parts)), max(len(space) for _, space in ordered)), np.float32)
        start, series = 0, list[Array]()
        for part, space in ordered:
            columns = part.space.locate(space)
            values[start : start + len(part), : len(space)] = part.values[:, columns]
            unmoved = np.array_equal(columns, np.arange(len(part.space)))
            series += [volumes if unmoved else volumes[:, columns] for volumes in part.series]
            start += len(part)
        samples = stack_labels([part for part, _ in ordered])
        spaces = {subject: space for part, space in ordered for subject in part.subjects}
        whole = tuple(series) if len(series) == len(values) else ()
        return cls(values, samples, spaces, tuple(dict.fromkeys(notes)), whole)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        voxels = self.space if self.shares_space else "voxels of their own"
        counts = f"{len(self.subjects)} subjects, {self.samples['stimulus'].nunique()} stimuli"
        return f"Responses({len(self)} samples, {counts}, {voxels})"

    def __getitem__(self, rows: Array | slice | int) -> Self:
        """Keep some samples, given as a boolean mask, one or more positions, or a slice."""
        view = self.view(np.atleast_1d(np.arange(len(self))[rows]))
        return replace(view, values=view.values[:])

    def view(self, rows: Array) -> Self:
        """Keep the samples at some positions without copying them. Their values can only be indexed, as `Rows`."""
        samples = self.samples.iloc[rows].reset_index(drop=True)
        spaces = {subject: self.spaces[subject] for subject in samples["subject"].unique()}
        width = max(map(len, spaces.values()), default=0)
        series = tuple(self.series[row] for row in rows) if self.series else ()
        values = cast(Array, Rows.of(self.values, rows, width))
        return replace(self, values=values, samples=samples, spaces=spaces, series=series)

    def label(self, name: str) -> Array:
        """Return one column of `samples` as a (samples,) array of text."""
        if name not in self.samples:
            raise InputError(f"The responses have no column {name!r}. {suggest(name, self.samples)}")
        return np.array(self.samples[name].tolist(), str)

    def assign(self, /, **labels: object) -> Self:
        """Add or replace columns of `samples`. Each is given as for `of`."""
        columns = {name: _column(name, given, len(self)) for name, given in labels.items()}
        spaces = self._spaces_as(columns["subject"]) if "subject" in columns else self.spaces
        return replace(self, samples=pd.DataFrame(dict(self.samples.items()) | columns), spaces=spaces)

    def _spaces_as(self, subjects: Array) -> dict[str, Space]:
        """Return `spaces` under the samples' new (samples,) subject names."""
        spaces: dict[str, Space] = {}
        for old, new in dict.fromkeys(zip(self.samples["subject"], subjects.tolist(), strict=True)):
            if spaces.setdefault(new, self.spaces[old]) != self.spaces[old]:
                raise InputError(f"The subject {new!r} would have responses in two spaces. Keep them apart.")
        return spaces

    @property
    def scans(self) -> Array:
        """(samples,) codes that are equal within one run: the same ``subject``, ``session``, ``task`` and ``run``."""
        codes = np.zeros(len(self.samples), int)
        for name in (name for name in SCAN if name in self.samples):
            own, names = pd.factorize(self.samples[name], use_na_sentinel=False)
            codes = pd.factorize(codes * len(names) + own)[0]
        return codes

    def require_labels(self) -> None:
        """Refuse responses that cannot be learnt from."""
        for name in ("stimulus", "action"):
            if (self.samples[name] == "").any():
                raise InputError(
                    f"Some responses have no {name}. Give each one, as Responses.of(..., {name}=...)."
                )
        pairs = self.samples[["stimulus", "action"]].drop_duplicates()
        for stimulus in pairs["stimulus"][pairs["stimulus"].duplicated()]:
            actions = listing(pairs["action"][pairs["stimulus"] == stimulus])
            raise InputError(f"The stimulus {stimulus!r} has the actions {actions}. Give it only one.")
        if odd := set(self.samples["role"].unique()) - {"", "calibration"}:
            raise InputError(f"A role is 'calibration' or empty, not {listing(sorted(odd))}.")
        if self.samples["action"].nunique() < 2:
            raise InputError("Decoding needs at least two actions, but the responses have only one.")
        if not np.isfinite(self.values.sum()):
            raise InputError(
                "Some responses are not finite. Responses.concat([responses]) drops such voxels."
            )

    @property
    def subjects(self) -> list[str]:
        """The subjects, in order of appearance."""
        return list(self.spaces)

    def subject(self, name: str) -> Self:
        """Keep one subject's samples."""
        if (name := str(name)) not in self.spaces:
            raise InputError(f"The responses have no subject {name!r}. {suggest(name, self.spaces)}")
        return self[self.label("subject") == name]

    @property
    def shares_space(self) -> bool:
        """Whether every subject has the same voxels."""
        return len(set(self.spaces.values())) == 1

    @property
    def space(self) -> Space:
        """The space that all subjects share. If there is none, the error says who differs."""
        spaces = list(self.spaces.values())
        if self.shares_space:
            return spaces[0]
        on_one_grid = all(space.matches(spaces[0]) for space in spaces)
        alike = Space.__eq__ if on_one_grid else Space.matches
        usual = commonest(spaces, alike)
        most = [subject for subject, space in self.spaces.items() if alike(usual, space)]
        odd, *others = [subject for subject in self.spaces if subject not in most]
        file = self.samples["source"][self.samples["subject"] == odd].iloc[0]
        raise InputError(
            f"Subjects are not in one space: {odd!r}{f' ({file})' if file else ''} has {self.spaces[odd]}, but "
            f"{f'{len(most)} others have' if most[1:] else f'{most[0]!r} has'} {usual}"
            f"{', placed differently' if str(usual) == str(self.spaces[odd]) else ''}. "
            f"{f'Also unlike: {listing(others)}. ' if others else ''}They cannot be pooled by "
            "anatomy. Normalise them to one template and grid (that is fMRIPrep's job), or use the "
            "protocol 'calibrated' or 'within-subject', which need no common space."
        )

    def voxels(self, columns: Array | Space | Niimg) -> Self:
        """Keep some voxels of the shared space.

        Parameters
        ----------
        columns
            (voxels,) booleans, or positions. Or a mask on any grid: a `Space`, an image, a path or a masker.
        """
        if isinstance(columns, Space) or is_image(columns) or is_masker(columns):
            columns = resample_mask(Space.of(columns), self.space)
            if not columns.any():
                raise InputError(f"The mask holds none of the responses' {self.space}.")
        try:
            columns = np.arange(len(self.space))[columns]
        except IndexError as error:
            raise InputError(f"Choose voxels by a mask image, or by a boolean for each: {error}.") from error
        spaces = dict.fromkeys(self.spaces, self.space[columns])
        series = tuple(volumes[:, columns] for volumes in self.series)
        return replace(self, values=self.values[:, columns], spaces=spaces, series=series)


def stack_labels(parts: Sequence[Responses]) -> pd.DataFrame:
    """Return the `samples` of several responses as one table. A column that a part lacks is blank there."""
    samples = pd.concat([part.samples for part in parts], ignore_index=True)
    return samples.fillna({name: "" for name in samples if name not in TIMES})


def _column(name: str, given: object, samples: int) -> Array:
    """Return a label as (samples,) text, or as seconds if it is one of the `TIMES`."""
    cells = np.asarray(given, object)
    if cells.shape not in ((), (samples,)):
        raise InputError(f"There are {samples} samples but {len(cells)} values of {name!r}.")
    cells = np.broadcast_to(cells, samples)
    text = np.where(pd.isna(cells), "", cells.astype(str))
    if name not in TIMES:
        return text
    try:
        return np.where(text == "", "nan", text).astype(float)
    except ValueError as error:
        raise InputError(f"Every {name!r} must be a number of seconds, or missing: {error}.") from error


def _common_space(parts: Sequence[Responses]) -> tuple[Space, str]:
    """Return the voxels that are present and finite in every part, and a note if others were dropped."""
    usual = commonest([part.space for part in parts])
    first = next(part for part in parts if part.space is usual)
    keep = np.ones(len(first.space), bool)
    for part in parts:
        if not part.space.matches(first.space):
            raise InputError(
                f"Subject {part.subjects[0]!r} has responses in two spaces: {part.samples['source'].iloc[0]} has "
                f"{part.space}, unlike others such as {first.samples['source'].iloc[0]}, which has {usual}. Put "
                "them on one grid."
            )
        columns = part.space.locate(first.space)
        keep &= (columns >= 0) & np.asarray(np.isfinite(part.values).all(axis=0))[columns]
    subjects = {subject for part in parts for subject in part.subjects}
    who = f"subject {first.subjects[0]}" if len(subjects) == 1 else "all subjects"
    if not keep.any():
        raise InputError(
            f"No voxel has a finite value in every response of {who}. Check the files and the mask."
        )
    dropped = max(len(part.space) for part in parts) - keep.sum()
    note = f"{dropped:,} voxels are missing or not finite in some responses, and were dropped for {who}."
    return first.space[keep], note if dropped else ""
