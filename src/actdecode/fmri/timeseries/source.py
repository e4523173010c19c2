"""Time series that a table lists, one file to a row."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from actdecode.data import Array, InputError, Responses, Space
from actdecode.data.names import plain_words
from actdecode.fmri.betas.stored import Stored
from actdecode.fmri.columns import respell
from actdecode.fmri.copies import require_distinct
from actdecode.fmri.findings import Finding, summarise
from actdecode.fmri.formats import Image
from actdecode.fmri.head import head
from actdecode.fmri.timeseries import files, recordings
from actdecode.fmri.timeseries.annotations import read_annotations
from actdecode.fmri.timeseries.averaging import Cleaning
from actdecode.fmri.timeseries.recordings import Recording, Segment
from actdecode.fmri.timeseries.rows import Row, own_events, read_rows, require_apart, runs_of
from actdecode.fmri.timeseries.settings import BASELINE, Columns, Sampling
from actdecode.fmri.timeseries.stretches import no_events, outside_run, usable_events
from actdecode.store.fetched import fetched
from actdecode.store.runner import Runner
from actdecode.store.settings import Existing, Several

Files = tuple[Path, ...]


class TimeSeries(Columns, Sampling, Stored):
    """Preprocessed time series with their annotations. Each event or window becomes the mean of its volumes."""

    timeseries: Existing
    """A table with the columns `subject`, `run`, `file` and `events`, and any others. A `file` is NIfTI, CIFTI,
    GIFTI, MATLAB, a table or `.npy`."""
    tr: float = Field(gt=0.01, lt=30)
    """The seconds between volumes."""
    high_pass: float = Field(0, ge=0, le=0.1)
    """Drifts slower than this, in Hz, are removed from each run, with a linear trend. By default none are."""
    variable: str | None = None
    """The variable that holds the series in a MATLAB file. By default, its only matrix."""
    volumes_in: Literal["rows", "columns"] | None = None
    """Which side of a matrix is time. By default rows; for MATLAB files, the side that fits the mask and events."""
    ignore: Several[str] = BASELINE
    """Events to leave out, by their action or stimulus."""

    @model_validator(mode="after")
    def _no_settings_of_betas(self) -> Self:
        if self.strip:
            raise ValueError("'strip' is for betas. For time series, correct the names in the events")
        if self.run_column != "run":
            raise ValueError("'run_column' is for betas. For time series, call the column 'run'")
        return self

    def plan(self) -> Responses:
        """Check the tables and headers, and return the samples with no values."""
        found, notes = self._recordings()
        return recordings.plan(found, self, notes)

    def read(self, runner: Runner, join: Callable[[Responses], Responses] = replace) -> Responses:
        """Average every file that is not in the runner's cache. `join` labels the samples from a stimulus table."""
        found, notes = self._recordings()
        return join(recordings.read(found, self, notes, runner))

    def portable(self) -> str:
        """Return as JSON the settings that apply to anyone's runs, which are all but those that name files."""
        return self.model_dump_json(
            exclude={"timeseries", "mask", "keep_volumes", "text_columns"}, exclude_defaults=True
        )

    def _recordings(self) -> tuple[list[Recording], list[str]]:
        rows, notes = read_rows(self.timeseries), list[str]()
        tables, findings = self._events(rows)
        open_mask = cache(self.open_mask)
        masks = {row.files: open_mask(self.mask_files(row.subject)) for row in rows}
        images = self._open(rows, tables, masks)
        require_distinct(list(images.values()))
        grid = self._usual_grid(list(images.values()))
        images = dict(zip(images, self._on_one_grid(list(images.values()), grid, notes), strict=True))
        segments = self._segments(rows, tables, images, findings)
        cleaning, found, selections = Cleaning(self.tr, self.scaling, self.high_pass), [], {}
        for paths, row in {row.files: row for row in rows}.items():
            image, mask, name = images[paths], masks[paths], self._space_name(row.subject)
            if (key := (id(image.space), id(mask), name)) not in selections:
                self._check_mask(image, mask, self.mask_files(row.subject), grid)
                columns, space = self._select(image, mask, name)
                selections[key] = columns, space, _in_head(image, columns, space, mask)[1]
            columns, space, expected = selections[key]
            load = partial(_load, image, columns, space, mask)
            identity = image.paths, image.rows, self.variable, self.volumes_in, columns, space, mask is None
            found.append(
                Recording(row.subject, paths[0], expected, segments[paths], cleaning, load, identity)
            )
        return found, notes + summarise(findings)

    def _segments(
        self, rows: list[Row], tables: list[pd.DataFrame], images: dict[Files, Image], findings: list[Finding]
    ) -> dict[Files, list[Segment]]:
        """Return the runs in each file, cut into samples."""
        segments, runs = defaultdict(list), []
        for row, events in zip(rows, tables, strict=True):
            volumes = images[row.files].rows
            usable = usable_events(row.events, events, volumes, self.tr, self, self.ignore, findings)
            unused = ["run", "action"] if self.window and not self.action_column else ["run"]
            for run, start, stop, own in runs_of(row, rows, events, volumes, self.tr):
                own = own[own.index.isin(usable.index)].drop(columns=unused)
                findings += outside_run(row.events, own, start, stop, self.tr, self.lag)
                segments[row.files].append(
                    Segment.of(start, stop, own, row.labels | {"run": run}, self.tr, self)
                )
                runs.append((row, run, start, stop))
        require_apart(runs)
        return segments

    def _events(self, rows: list[Row]) -> tuple[list[pd.DataFrame], list[Finding]]:
        """Return each row's events. Each table is read once, however many subjects share it."""
        for row in rows:
            if row.events is None and not self.window:
                raise InputError(
                    f"{row.place} names no 'events'. Give their file, or set 'window' under [responses]."
                )
        paths = dict.fromkeys(row.events for row in rows if row.events)
        tables = {path: read_annotations(fetched(path), self, self, self.tr) for path in paths}
        findings = respell(list(tables.values()), "action")
        for name in self.action_column or "trial_type", *self.separated_columns:
            respell(list(tables.values()), plain_words(name))
        events = [own_events(row, rows, tables[row.events]) if row.events else no_events() for row in rows]
        return events, findings

    def _open(
        self, rows: list[Row], tables: list[pd.DataFrame], masks: dict[Files, Space | None]
    ) -> dict[Files, Image]:
        """Open each file once, as volumes x voxels."""
        matrices = {
            p: files.find_matrix(fetched(p[0]), self.variable) for p in masks if files.is_matlab(p[0])
        }
        transposed = self.volumes_in == "columns"
        sides = [
            (row, shape, masks[row.files], (events["onset"] + events["duration"]).max() / self.tr)
            for row, events in zip(rows, tables, strict=True)
            if row.files in matrices and len(shape := matrices[row.files][1]) == 2
        ]
        by_columns = _time_in_columns(sides) if sides and self.volumes_in is None else transposed
        images = {}
        for paths, mask in masks.items():
            if paths in matrices:
                images[paths] = files.open_matlab(paths[0], *matrices[paths], by_columns, mask)
            else:
                images[paths] = files.open_series([fetched(path) for path in paths], transposed)
        return images


def _time_in_columns(matrices: Sequence[tuple[Row, tuple[int, ...], Space | None, float]]) -> bool:
    """Say which side of MATLAB matrices is time, from each one's row, shape, mask and volumes of events."""

    def fits_voxels(time: int) -> bool:
        counts = {(row.subject, shape[1 - time]) for row, shape, _, _ in matrices}
        placed = all(
            mask is None or shape[1 - time] in (len(mask), np.prod(mask.shape))
            for _, shape, mask, _ in matrices
        )
        return placed and len(counts) == len(dict(counts))

    def fits_events(time: int) -> bool:
        filled = [needed / shape[time] for _, shape, _, needed in matrices if np.isfinite(needed)]
        return bool(filled and 0.75 < np.median(filled) < 1.1)

    sides = [time for time in (0, 1) if fits_voxels(time)]
    sides = sides if len(sides) == 1 else [time for time in (0, 1) if fits_events(time)]
    if len(sides) != 1:
        row, shape, _, _ = matrices[0]
        raise InputError(
            f"{row.files[0]} is {shape[0]:,} x {shape[1]:,}, and neither the mask nor the events show which side is "
            'time. Write volumes_in = "rows" or "columns" under [responses].'
        )
    return sides == [1]


def _in_head(image: Image, columns: Array, space: Space, mask: Space | None) -> tuple[Array, Space]:
    """Return some columns and their space, without the background of a volume that has no mask."""
    if mask is not None or space.kind != "nifti":
        return columns, space
    inside = np.isin(columns, head(image))
    return columns[inside], space[inside]


def _load(image: Image, columns: Array, space: Space, mask: Space | None) -> tuple[Array, Space]:
    columns, space = _in_head(image, columns, space, mask)
    return image.read(columns=columns), space
