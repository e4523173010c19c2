"""The runs with their events and designs: all that can be known, and checked, without their BOLD data."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from actdecode.data import InputError, listing
from actdecode.data.names import plain_words
from actdecode.fmri import glm
from actdecode.fmri.bids.acquisitions import Acquisition, open_scans, select
from actdecode.fmri.bids.events import Conditions, conditions, read_events
from actdecode.fmri.bids.layout import Layout
from actdecode.fmri.bids.scans import Scan
from actdecode.fmri.bids.settings import BidsSettings
from actdecode.fmri.columns import respell
from actdecode.fmri.findings import Finding, summarise

SPARE_VOLUMES = 5
"""The fewest degrees of freedom to estimate the noise from."""


@dataclass(frozen=True, eq=False)
class Run(Acquisition):
    """One run with its events, ready to fit."""

    events_file: Path
    conditions: Conditions


def events_file(layout: Layout, scan: Scan) -> Path:
    """Return the most specific events table that applies to a scan."""
    if not (files := layout.inherited(scan.file, "events", ".tsv")):
        raise InputError(
            f"{scan.file.path} has no events file in {' or '.join(map(str, layout.roots))}. Add the run's "
            "_events.tsv. If the raw data are elsewhere, name them as 'bids' and fMRIPrep's folder as "
            "'derivatives'."
        )
    return files[-1].fetched()


def find_runs(settings: BidsSettings) -> tuple[list[Run], list[str]]:
    """Return every run, checked, and notes on what was found."""
    layout, scans, notes = select(settings)
    paths = [events_file(layout, scan) for scan in scans]
    tables = {path: read_events(path, settings) for path in dict.fromkeys(paths)}
    findings = respell(list(tables.values()), "action")
    respell(list(tables.values()), plain_words(settings.action_column))
    acquisitions, remarks = open_scans(layout, scans, settings)
    runs = []
    for acquisition, path in zip(acquisitions, paths, strict=True):
        shown = conditions(path, tables[path], acquisition.times, settings)
        runs.append(run := Run(**vars(acquisition), events_file=path, conditions=shown))
        _check_size(run, settings)
        _check_separable(run, settings)
        findings += shown.findings
    return runs, [*notes, *remarks, *summarise(findings + _missing(runs))]


def build_design(run: Run, settings: BidsSettings) -> glm.Design:
    """Return a run's design, or refuse one whose stimuli cannot be told apart."""
    design = glm.Design.of(
        run.times,
        run.conditions.events,
        run.conditions.others,
        run.confound_values,
        hrf=settings.hrf,
        high_pass=run.high_pass(settings.high_pass),
        separate=settings.betas == "trial",
    )
    if len(tied := design.inseparable()):
        raise InputError(
            f"{run.events_file}: the responses to {listing(run.conditions.stimulus[n] for n in tied)} "
            f"cannot be told from each other, from other events or from the confounds of {run.bold[0].name}. "
            "Look for events that always coincide: keep one of them, or list the others under 'baseline'."
        )
    return design


def _check_separable(run: Run, settings: BidsSettings) -> None:
    """Refuse what `build_design` would. That is slow, so it is asked only where a rough design raises a doubt."""
    events, others = run.conditions.events, run.conditions.others
    separate = settings.betas == "trial"
    if glm.may_be_inseparable(run.times, events, others, run.confound_values, separate):
        build_design(run, settings)


def _check_size(run: Run, settings: BidsSettings) -> None:
    """Refuse a model with more columns than the run can support."""
    volumes = len(run.times)
    betas = 2 if settings.betas == "trial" else len(run.conditions.stimulus)
    others = 2 + len(set(run.conditions.others.column))  # with the mean and the linear trend
    others += 0 if run.confounds is None else run.confounds.values.shape[1]
    others += int(2 * volumes * run.tr * run.high_pass(settings.high_pass))  # the cosines
    if betas + others + SPARE_VOLUMES > volumes:
        raise InputError(
            f"{run.bold[0]} has {volumes} volumes, too few for {betas} stimuli and {others} drifts and "
            'confounds. Use fewer confounds, or betas = "trial", which fits each trial by itself.'
        )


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
