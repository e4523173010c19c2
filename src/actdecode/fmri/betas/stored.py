"""What all sources of existing betas share: masks, spaces, labels, planning and cached reading."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from actdecode.data import Array, InputError, Responses, Space, listing, suggest
from actdecode.data.grids import REPAIR, template
from actdecode.data.masks import difference, resample_mask, same_grid
from actdecode.data.names import plain_words
from actdecode.data.space import commonest
from actdecode.fmri.betas.catalogue import IMAGE, ROW, Catalogue, respell
from actdecode.fmri.betas.gather import Part, gather, planned_spaces
from actdecode.fmri.betas.labels import further_columns, is_ignored
from actdecode.fmri.betas.regrid import regrid
from actdecode.fmri.formats import Image
from actdecode.fmri.images import OWN_SPACES, masked, read_mask
from actdecode.store.digest import digest
from actdecode.store.runner import Runner
from actdecode.store.settings import Location, Settings, Several

VERSION = 2


class Stored(Settings):
    """Betas that are already on disk. Each kind lists its files; the rest is the same for all."""

    mask: Several[Location] = ()
    """The voxels to keep: one image, or one GIFTI file per hemisphere. `{subject}` in its name stands for
    each subject. For arrays, it also says where the columns lie. Without it, background is dropped."""
    space: str = ""
    """The template that the data are in, such as `MNI152NLin2009cAsym` or `Talairach`, or `native` if each
    subject is in their own. By default, what the files' headers say."""
    resample: bool = False
    """Put volumes and masks that lie on other grids onto the grid of most files. Nothing is warped."""
    ignore: Several[str] = ()
    """Conditions to leave out, such as fixation or button presses."""
    strip: Several[str] = ()
    """Endings to take off the stimuli's names, such as `_cropped`, where the files' names cannot be edited. Not
    for time series."""
    stimulus_column: str = "stimulus"
    """The column of the table, or of the files of names, that names the stimuli."""
    run_column: str = "run"
    """The column that names the runs, or other independent parts of the data such as halves. Not for time
    series."""

    def catalogue(self) -> Catalogue:
        """Open the headers and label their rows."""
        raise NotImplementedError

    def plan(self) -> Responses:
        """Check the files, headers and labels, and return the samples with no values."""
        samples, parts, notes = self._prepare()
        joined = planned_spaces(parts)
        return self._label(np.empty((len(samples), 0), np.float32), samples, joined, notes)

    def read(self, runner: Runner, join: Callable[[Responses], Responses] = replace) -> Responses:
        """Read the responses. `join` labels them from a stimulus table."""
        samples, parts, notes = self._prepare()
        work = partial(gather, parts, self.drops_background, runner.here)
        slow = any(part.image.slow for part in parts)
        joined, rows = runner.cache.through(self._key(parts), work) if slow else work()
        kept = samples.iloc[rows]
        if len(empty := samples.drop(kept.index)):
            notes.append(
                f"{len(empty):,} responses hold only zeros or NaN, and count as missing: "
                f"{listing(empty['subject'] + ': ' + empty['stimulus'])}."
            )
        return join(self._label(joined.values, kept, joined, notes))

    @property
    def drops_background(self) -> bool:
        """Whether to drop the voxels that never change."""
        return not self.mask

    def stimulus_files(self) -> dict[str, Path]:
        """Betas name no videos: the stimulus table does."""
        return {}

    def mask_files(self, subject: str) -> tuple[Path, ...]:
        """Return the files of one subject's mask."""
        return tuple(for_subject(path, subject) for path in self.mask)

    def open_mask(self, files: tuple[Path, ...]) -> Space | None:
        """Read what `mask_files` named."""
        return read_mask(files) if files else None

    def _prepare(self) -> tuple[pd.DataFrame, list[Part], list[str]]:
        found = self.catalogue()
        samples = self._with_chosen_columns(found.table())
        notes = found.notes + respell(samples)
        samples = self._without_ignored(samples).reset_index(drop=True)
        samples["source"] = np.array([str(image.paths[0]) for image in found.images])[samples[IMAGE]]

        grid = self._usual_grid(found.images)
        images, parts = self._on_one_grid(found.images, grid, notes), []
        open_mask, selections = cache(self.open_mask), {}
        numbers, index, subjects = (samples[name].to_numpy() for name in (IMAGE, ROW, "subject"))
        for rows in samples.groupby([IMAGE, "subject"], sort=False).indices.values():
            rows = rows[np.argsort(index[rows])]
            image, subject = images[numbers[rows[0]]], subjects[rows[0]]
            files, name = self.mask_files(subject), self._space_name(subject)
            if (key := (id(image.space), files, name)) not in selections:
                self._check_mask(image, open_mask(files), files, grid)
                selections[key] = self._select(image, open_mask(files), name)
            columns, space = selections[key]
            parts.append(Part(subject, image, index[rows], columns, rows, space))
        return samples, parts, notes

    def _with_chosen_columns(self, samples: pd.DataFrame) -> pd.DataFrame:
        for name, typed in (("stimulus", self.stimulus_column), ("run", self.run_column)):
            if (column := plain_words(typed)) == name:
                continue
            if column not in (known := samples.columns.drop([IMAGE, ROW])):
                raise InputError(
                    f"[responses] {name}_column: there is no column {typed!r}. {suggest(typed, known)}"
                )
            if (samples[column] == "").any():
                raise InputError(
                    f"[responses] {name}_column: {typed!r} is empty for some responses. Fill it in."
                )
            samples[name] = samples[column].astype(str)
        if self.strip:
            endings = "|".join(map(re.escape, self.strip))
            samples["stimulus"] = samples["stimulus"].str.replace(f"(?i)(?:{endings})$", "", regex=True)
        return samples

    def _without_ignored(self, samples: pd.DataFrame) -> pd.DataFrame:
        if self.ignore and not samples["stimulus"].any():
            raise InputError(
                "[responses] 'ignore' names stimuli or actions, but the responses have neither. Set "
                f"stimulus_column to one of {listing(further_columns(samples.drop(columns=[IMAGE, ROW])))}."
            )
        keep = ~is_ignored(samples, self.ignore)
        if not keep.any():
            raise InputError("[responses] 'ignore' leaves out every condition. Shorten it.")
        return samples[keep]

    def _space_name(self, subject: str) -> str:
        return f"the own space of {subject}" if self.space.casefold() in OWN_SPACES else self.space

    def _on_one_grid(self, images: list[Image], grid: Image | None, notes: list[str]) -> list[Image]:
        """Note the volumes that are not on the `grid` of most, or resample them to it if that is asked for."""
        if grid is None:
            return images
        spaces = {id(image.space): image.space for image in images if image.space.kind == "nifti"}
        odd = {key for key, space in spaces.items() if not same_grid(space, grid.space)}
        if not (apart := [image for image in images if id(image.space) in odd]):
            return images
        if not self.resample:
            notes.append(_apart(apart[0], grid, "the other files"))
            return images
        for image in apart:
            names = {template(image.space.name), template(grid.space.name)} - {""}
            if len(names) > 1 and not self.space:
                raise InputError(
                    f"{image} is in {image.space.name} space, but {grid} is in {grid.space.name}, and "
                    "resampling does not warp. Normalise both to one template."
                )
            if image.space.orientation != "known" or grid.space.orientation != "known":
                raise InputError(_apart(image, grid, str(grid)))
        notes.append(f"{len(apart):,} files were resampled to the grid of {grid}.")
        return [regrid(image, grid.space) if id(image.space) in odd else image for image in images]

    def _usual_grid(self, images: list[Image]) -> Image | None:
        """Return a volume on the grid that most are on, unless each subject is to keep their own."""
        volumes = [image for image in images if image.space.kind == "nifti"]
        if not volumes or self.space.casefold() in OWN_SPACES:
            return None
        usual = commonest([image.space for image in volumes], same_grid)
        return next(image for image in volumes if image.space is usual)

    def _select(self, image: Image, mask: Space | None, name: str) -> tuple[Array, Space]:
        """Return the image's columns that are wanted, and their space."""
        space = image.space
        if mask is None or space.kind != "nifti":
            columns, space = masked(image, mask)
        else:
            inside = resample_mask(replace(mask, name="") if name else mask, space)
            if not inside.any():
                raise InputError(f"No voxel of {image} lies in the mask. Check that they are in one space.")
            columns, space = np.flatnonzero(inside), replace(space[inside], name=space.name or mask.name)
        order = np.argsort(space.index, kind="stable") if space.kind == "nifti" else np.arange(len(space))
        return columns[order], replace(space[order], name=name or space.name)

    def _check_mask(
        self, image: Image, mask: Space | None, files: tuple[Path, ...], grid: Image | None
    ) -> None:
        """Refuse a volume and a mask on two grids, and blame the one that is unlike the other files."""
        if mask is None or image.space.kind != "nifti" or same_grid(image.space, mask):
            return
        if self.resample and image.space.orientation == mask.orientation == "known":
            return
        if grid is not None and same_grid(grid.space, mask):
            raise InputError(_apart(image, grid, "the mask and the other files"))
        raise InputError(_apart(replace(image, paths=files, space=mask), image, "the responses"))

    def _key(self, parts: Sequence[Part]) -> str:
        """Labels are left out, so correcting one reads nothing again."""
        files = dict.fromkeys(
            path for part in parts for path in (*part.image.paths, *self.mask_files(part.subject))
        )
        layout = [(part.subject, str(part.image), part.rows, part.samples) for part in parts]
        settings = self.model_dump_json(exclude={"strip", "stimulus_column", "run_column"})
        return digest("betas", VERSION, settings, self.drops_background, list(files), layout)

    @staticmethod
    def _label(values: Array, samples: pd.DataFrame, joined: Responses, notes: list[str]) -> Responses:
        responses = Responses.of(values, None, [*notes, *joined.notes], subject=samples["subject"])
        responses = responses.assign(**samples.drop(columns=[IMAGE, ROW, "subject"]))
        return replace(responses, spaces={subject: joined.spaces[subject] for subject in responses.subjects})


def _apart(odd: Image, usual: Image, others: str) -> str:
    """Return the message for a file that is not on the grid of some `others`."""
    known = odd.space.orientation == usual.space.orientation == "known"
    fix = "If they are in one template, set resample = true." if known else REPAIR
    return f"{odd} is not on the grid of {others}: {difference(odd.space, usual.space)}. {fix}"


def for_subject(path: Path, subject: str) -> Path:
    """Fill in ``{subject}``."""
    return Path(str(path).replace("{subject}", subject))
