"""The BOLD runs of a folder, checked from their headers, sidecars and confounds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from actdecode.data import Array, InputError, Space, listing
from actdecode.data.masks import difference, same_grid
from actdecode.data.space import commonest
from actdecode.fmri.bids.confounds import Confounds, read_confounds
from actdecode.fmri.bids.headers import frame_times, read_header
from actdecode.fmri.bids.layout import Layout, plain
from actdecode.fmri.bids.masks import grey_file
from actdecode.fmri.bids.scans import GRID, Scan, choose, is_own, run_labels
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.copies import require_distinct
from actdecode.fmri.findings import Finding, summarise
from actdecode.fmri.formats import open_image


@dataclass(frozen=True, eq=False)
class Acquisition:
    """One run of the scanner, without its events.

    Attributes
    ----------
    label, entities
        The name of the run, and its ``session`` and ``task`` where it has them.
    grid
        The run's grid or mesh, with the name of its space and no voxels.
    times : (volumes,)
        Seconds from the start of the run.
    brain, grey
        fMRIPrep's brain mask, if there is one, and its grey-matter map, if it is asked for.
    """

    subject: str
    label: str
    entities: dict[str, str]
    bold: list[Path]
    grid: Space
    times: Array
    confounds: Confounds | None
    brain: Path | None
    grey: Path | None

    @property
    def tr(self) -> float:
        """The seconds between volumes."""
        return float(self.times[1] - self.times[0])

    @property
    def confound_values(self) -> Array | None:
        """The (volumes, columns) confounds, if the run has any."""
        return self.confounds.values if self.confounds else None

    def high_pass(self, wanted: float) -> float:
        """Return the cutoff to filter at, in Hz: zero if the confounds hold fMRIPrep's cosines already."""
        return 0 if self.confounds and self.confounds.filtered else wanted


def select(settings: BidsSettings) -> tuple[Layout, list[Scan], list[str]]:
    """Return the folder's layout, the scans that the settings choose, and notes on the choice."""
    layout = Layout.of(settings.bids, settings.derivatives)
    wanted = {
        "sub": settings.subjects,
        "task": settings.task,
        "space": [settings.space] if settings.space else [],
    }
    wanted = {key: values for key, values in wanted.items() if values} | settings.entities
    return layout, *choose(layout, {key: [plain(key, value) for value in wanted[key]] for key in wanted})


def open_scans(
    layout: Layout, scans: list[Scan], settings: BidsSettings
) -> tuple[list[Acquisition], list[str]]:
    """Return the scans, checked by themselves and against each other, and notes on what was found."""
    runs, notes = [], []
    for scan, label in zip(scans, run_labels(scans), strict=True):
        volumes, grid = read_header(scan)
        times, doubts = frame_times(layout, scan, volumes)
        run = Acquisition(
            scan.subject,
            label,
            scan.entities,
            scan.paths,
            replace(grid, name=_space_name(scan, settings)),
            times,
            _confounds(layout, scan, volumes, settings),
            _brain_mask(layout, scan, grid),
            grey_file(layout, scan) if settings.mask == "grey" and scan.kind == "nifti" else None,
        )
        runs.append(run)
        notes += doubts
    _require_one_grid_each(runs)
    require_distinct([open_image(run.bold) for run in runs])
    notes += _space_notes(scans[0], runs, settings)
    return runs, [*dict.fromkeys(notes), *summarise(_lacking_confounds(runs, settings))]


def grid_difference(one: Space, other: Space) -> str:
    """Say how two grids or meshes with no voxels differ, for a message."""
    if one.shape == other.shape and one.meshes == other.meshes:
        return difference(one, other)
    first, second = (space.meshes or " x ".join(map(str, space.shape)) for space in (one, other))
    return f"one is {first}, the other {second}"


def _space_name(scan: Scan, settings: BidsSettings) -> str:
    if not scan.space and settings.template:
        return settings.template
    return f"{scan.subject}'s own space" if is_own(scan.space) else scan.space


def _confounds(layout: Layout, scan: Scan, volumes: int, settings: BidsSettings) -> Confounds | None:
    if settings.confounds == ():
        return None
    if file := layout.companion(scan.file, "confounds", ("timeseries", "regressors")):
        return read_confounds(file.fetched(), volumes, settings.confounds)
    if scan.preprocessed or settings.confounds:
        raise InputError(
            f"{scan.file.path} has no _desc-confounds_timeseries.tsv beside it. Copy that from fMRIPrep's "
            "output, or write confounds = [] under [responses] to fit without confounds."
        )
    return None


def _brain_mask(layout: Layout, scan: Scan, grid: Space) -> Path | None:
    if scan.kind != "nifti" or not (file := layout.companion(scan.file, "brain", ("mask",), *GRID)):
        return None
    if not same_grid(grid, other := open_image([file.fetched()]).space):
        raise InputError(
            f"{file.path} is not on the grid of {scan.file.path.name}: {grid_difference(other, grid)}. Resample "
            "it, or remove it to have a mask computed."
        )
    return file.path


def _lacking_confounds(runs: Sequence[Acquisition], settings: BidsSettings) -> list[Finding]:
    findings = []
    for run in runs:
        if run.confounds is None and settings.confounds != ():
            findings.append(
                ("Runs with no confounds file are fitted without confounds: {}.", run.bold[0].name)
            )
        if run.confounds and run.confounds.absent:
            sentence = f"Confounds files lack {listing(run.confounds.absent)}, and are used without: {{}}."
            findings.append((sentence, run.bold[0].name))
    return findings


def _require_one_grid_each(runs: Sequence[Acquisition]) -> None:
    by_subject = defaultdict(list)
    for run in runs:
        by_subject[run.subject].append(run)
    for own in by_subject.values():
        usual, odd = _majority(own)
        if odd:
            raise InputError(
                f"{odd[0].bold[0]} is not on the grid of {usual.subject}'s other runs, such as "
                f"{usual.bold[0].name}: {grid_difference(odd[0].grid, usual.grid)}. Register the runs to each "
                "other (that is fMRIPrep's job), or choose some of them with 'entities'."
            )


def _majority(runs: Sequence[Acquisition]) -> tuple[Acquisition, list[Acquisition]]:
    """Return a run on the grid that most runs are on, and the runs that are on another."""

    def alike(one: Space, other: Space) -> bool:
        return one.matches(other) and one.meshes == other.meshes

    usual = commonest([run.grid for run in runs], alike)
    return next(run for run in runs if run.grid is usual), [run for run in runs if not alike(run.grid, usual)]


def _space_notes(scan: Scan, runs: Sequence[Acquisition], settings: BidsSettings) -> list[str]:
    notes = []
    if not scan.preprocessed:
        notes.append(
            "The runs are not fMRIPrep's output, and are used as they are. Slice timing, motion correction "
            "and normalisation are fMRIPrep's job."
        )
    usual, odd = _majority(list({run.subject: run for run in runs}.values()))
    if odd:
        note = "The subjects are not on one grid in one template, so they cannot be pooled by anatomy."
        if odd[0].grid.name == usual.grid.name:
            how = grid_difference(odd[0].grid, usual.grid)
            note += f" {odd[0].bold[0].name} differs from most, such as {usual.bold[0].name}: {how}."
        notes.append(note)
    if scan.kind != "nifti" and settings.smoothing:
        notes.append("Surface data are not smoothed.")
    return notes
