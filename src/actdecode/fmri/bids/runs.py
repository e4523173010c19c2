"""Everything about the runs that can be known, and checked, without their BOLD data."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from actdecode.data import Array, InputError, Space, listing
from actdecode.data.names import plain_words
from actdecode.fmri.bids.confounds import Confounds, read_confounds
from actdecode.fmri.bids.events import Conditions, Finding, conditions, read_events
from actdecode.fmri.bids.headers import frame_times, read_header
from actdecode.fmri.bids.layout import Layout, plain
from actdecode.fmri.bids.masks import grey_file
from actdecode.fmri.bids.scans import GRID, Scan, choose, is_own, run_labels
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.formats import open_image
from actdecode.fmri.images import difference, read_mask, resample_mask, same_grid

SPARE_VOLUMES = 5
"""The fewest degrees of freedom to estimate the noise from."""


@dataclass(frozen=True, eq=False)
class Run:
    """One run, ready to fit.

    Attributes
    ----------
    grid
        The run's grid or mesh, with the name of its space and no voxels.
    brain, grey
        fMRIPrep's brain mask, if there is one, and its grey-matter map, if it is asked for.
    """

    subject: str
    label: str
    bold: list[Path]
    grid: Space
    times: Array
    events_file: Path
    conditions: Conditions
    confounds: Confounds | None
    brain: Path | None
    grey: Path | None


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


def events_file(layout: Layout, scan: Scan) -> Path:
    """Return the most specific events table that applies to a scan."""
    if not (files := layout.inherited(scan.file, "events", ".tsv")):
        raise InputError(
            f"{scan.file.path} has no events file in {' or '.join(map(str, layout.roots))}. Add the run's "
            "_events.tsv. If the raw data are elsewhere, name them as 'bids' and fMRIPrep's folder as "
            "'derivatives'."
        )
    return files[-1].fetched()


def survey(settings: BidsSettings) -> tuple[list[Run], list[str]]:
    """Return every run, checked, and notes on what was found."""
    layout, scans, notes = select(settings)
    paths = [events_file(layout, scan) for scan in scans]
    tables = {path: read_events(path, settings) for path in dict.fromkeys(paths)}
    findings = _respell(list(tables.values()))
    runs = []
    for scan, label, path in zip(scans, run_labels(scans), paths, strict=True):
        volumes, grid = read_header(scan)
        times, doubts = frame_times(scan, volumes, layout.metadata(scan.file))
        run = Run(
            scan.subject,
            label,
            scan.paths,
            replace(grid, name=_space_name(scan, settings)),
            times,
            path,
            conditions(path, tables[path], times, settings),
            _confounds(layout, scan, volumes, settings),
            _brain_mask(layout, scan, grid),
            grey_file(layout, scan) if settings.mask == "grey" and scan.kind == "nifti" else None,
        )
        _check_size(run, settings)
        runs.append(run)
        notes += doubts
        findings += run.conditions.findings
        if run.confounds is None and settings.confounds != ():
            findings.append(
                ("Runs with no confounds file are fitted without confounds: {}.", run.bold[0].name)
            )
        if run.confounds and run.confounds.absent:
            sentence = f"Confounds files lack {listing(run.confounds.absent)}, and are used without: {{}}."
            findings.append((sentence, run.bold[0].name))
    _check_grids(runs, settings)
    notes += _space_notes(scans, runs, settings)
    return runs, [*dict.fromkeys(notes), *summarise(findings + _missing(runs))]


def summarise(findings: Iterable[Finding]) -> list[str]:
    """Return one sentence for each kind of finding, which lists the first few places."""
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for sentence, place in findings:
        places[sentence][place] = None
    return [sentence.format(listing(places[sentence], 4)) for sentence in places]


def _respell(tables: list[pd.DataFrame]) -> list[Finding]:
    """Give actions that are only typed differently their most common spelling, in place."""
    counts = Counter(action for table in tables for action in table["action"].tolist())
    usual: dict[str, str] = {}
    for action, _ in counts.most_common():
        usual.setdefault(plain_words(action), action)
    changes = {
        action: usual[plain_words(action)] for action in counts if usual[plain_words(action)] != action
    }
    for table in tables if changes else ():
        table["action"] = table["action"].replace(changes)
    return [
        ("Actions that are only typed differently are joined: {}.", f"{a} = {changes[a]}") for a in changes
    ]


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
            f"{file.path} is not on the grid of {scan.file.path.name}: {_difference(other, grid)}. Resample "
            "it, or remove it to have a mask computed."
        )
    return file.path


def _check_size(run: Run, settings: BidsSettings) -> None:
    """Refuse a model with more columns than the run can support."""
    volumes, tr = len(run.times), run.times[1] - run.times[0]
    betas = 2 if settings.betas == "trial" else len(run.conditions.stimulus)
    others = 2 + len(set(run.conditions.others.column))
    others += 0 if run.confounds is None else run.confounds.values.shape[1]
    others += 0 if run.confounds and run.confounds.filtered else int(2 * volumes * tr * settings.high_pass)
    if betas + others + SPARE_VOLUMES > volumes:
        raise InputError(
            f"{run.bold[0]} has {volumes} volumes, too few for {betas} stimuli and {others} drifts and "
            'confounds. Use fewer confounds, or betas = "trial", which fits each trial by itself.'
        )


def _check_grids(runs: list[Run], settings: BidsSettings) -> None:
    firsts: dict[str, Run] = {}
    for run in runs:
        first = firsts.setdefault(run.subject, run)
        if not same_grid(first.grid, run.grid) or first.grid.meshes != run.grid.meshes:
            raise InputError(
                f"{run.bold[0]} and {first.bold[0].name} are not on one grid: "
                f"{_difference(run.grid, first.grid)}. Register the runs to each other (that is fMRIPrep's "
                "job), or choose some of them with 'entities'."
            )
    if isinstance(settings.mask, Path):
        mask = read_mask(settings.mask)
        for run in firsts.values():
            _check_mask(mask, run, settings)


def _check_mask(mask: Space, run: Run, settings: BidsSettings) -> None:
    if mask.kind == "nifti" == run.grid.kind:
        if same_grid(mask, run.grid):
            return
        if not settings.resample:
            raise InputError(
                f"{settings.mask} is not on the grid of {run.bold[0].name}: {_difference(mask, run.grid)}. "
                "If both are in one space, write resample = true under [responses]."
            )
    try:
        resample_mask(mask, run.grid)
    except InputError as error:
        raise InputError(f"{settings.mask}: {error}") from error


def _difference(one: Space, other: Space) -> str:
    if one.shape == other.shape and one.meshes == other.meshes:
        return difference(one, other)
    first, second = (space.meshes or " x ".join(map(str, space.shape)) for space in (one, other))
    return f"one is {first}, the other {second}"


def _space_notes(scans: list[Scan], runs: list[Run], settings: BidsSettings) -> list[str]:
    notes = []
    if not scans[0].preprocessed:
        notes.append(
            "The runs are not fMRIPrep's output, and are used as they are. Slice timing, motion correction "
            "and normalisation are fMRIPrep's job."
        )
    if not all(run.grid.matches(runs[0].grid) for run in runs):
        notes.append("The subjects are not on one grid in one template, so they cannot be pooled by anatomy.")
    if scans[0].kind != "nifti" and settings.smoothing:
        notes.append("Surface data are not smoothed.")
    return notes


def _missing(runs: list[Run]) -> list[Finding]:
    """Find stimuli that a subject lacks and most others have, or that a run lacks and its like have."""
    shown = [frozenset(run.conditions.stimulus) for run in runs]
    seen: dict[str, set[str]] = defaultdict(set)
    for run, stimuli in zip(runs, shown, strict=True):
        seen[run.subject] |= stimuli
    viewers = Counter(stimulus for stimuli in seen.values() for stimulus in stimuli)
    usual = {stimulus for stimulus in viewers if 2 * viewers[stimulus] >= len(seen)}
    findings = [
        ("Some subjects lack stimuli that others have, and get no beta for them: {}.", f"{name} in {subject}")
        for subject in seen
        for name in sorted(usual - seen[subject])
    ]
    for run, stimuli in zip(runs, shown, strict=True):
        # A run that shows another set of videos lacks nothing: only a run that is part of another does.
        fuller = [other for other, peer in zip(shown, runs, strict=True) if peer.subject == run.subject]
        lacking = frozenset().union(*(other for other in fuller if other > stimuli)) - stimuli
        findings += [
            ("Some runs lack stimuli that others have, and give no beta for them: {}.", place)
            for place in (f"{name} in {run.subject} {run.label}" for name in sorted(lacking))
        ]
    return findings
