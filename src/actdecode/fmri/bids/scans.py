"""Choosing the BOLD files to read: which subjects and tasks, and one version of each scan."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from actdecode.data import InputError, listing, suggest
from actdecode.data.names import natural
from actdecode.fmri.bids.layout import BOLD_FORMS, IDENTITY, File, Layout
from actdecode.fmri.images import OWN_SPACES

GRID = ("space", "cohort", "res", "den")


@dataclass(frozen=True, eq=False)
class Scan:
    """One run's BOLD data: a file, or one for each hemisphere."""

    files: tuple[File, ...]

    @property
    def file(self) -> File:
        return self.files[0]

    @property
    def paths(self) -> list[Path]:
        return [file.fetched() for file in self.files]

    @property
    def kind(self) -> str:
        return BOLD_FORMS[self.file.extension]

    @property
    def subject(self) -> str:
        return f"sub-{self.file.entities['sub']}"

    @property
    def entities(self) -> dict[str, str]:
        """Its ``session`` and ``task``, if its name has them."""
        names = {"ses": "session", "task": "task"}
        return {name: self.file.entities[key] for key, name in names.items() if key in self.file.entities}

    @property
    def space(self) -> str:
        return self.file.entities.get("space", "")

    @property
    def preprocessed(self) -> bool:
        """Whether it is named as fMRIPrep names its output."""
        return self.file.entities.get("desc") == "preproc" or self.kind != "nifti"


def choose(layout: Layout, wanted: Mapping[str, Collection[str]]) -> tuple[list[Scan], list[str]]:
    """Return the scans whose entities have the wanted values, in natural order, and notes on the choice."""
    root = layout.roots[-1]
    files = [file for file in layout.bold(root) if file.entities.get("part", "mag") == "mag"]
    if not files:
        raise InputError(
            f"{root} has no BOLD runs. Name the folder that holds sub-*/func/*_bold.nii.gz or "
            "sub-*/ses-*/func/*_bold.nii.gz."
        )
    for key, values in wanted.items():
        known = sorted({file.entities[key] for file in files if key in file.entities}, key=natural)
        if absent := [value for value in values if value not in known]:
            hint = suggest(absent[0], known) if known else f"No file has {key}- in its name."
            raise InputError(f"{root} has no BOLD run with {key}-{absent[0]}. {hint}")
        files = [file for file in files if file.entities.get(key) in values]
    if "task" not in wanted:
        if len(tasks := tasks_with_events(layout, files)) > 1:
            raise InputError(
                f"{root} has runs with events for the tasks {listing(tasks)}. Name those to decode under "
                f'[responses], as in task = "{tasks[0]}".'
            )
        files = [file for file in files if not tasks or file.entities.get("task", "") in tasks]

    forms: dict[tuple[str, ...], list[File]] = defaultdict(list)
    for file in files:
        space, *details = _values(file, GRID)
        forms[space, BOLD_FORMS[file.extension], *details].append(file)
    form = min(forms, key=_preference)
    versions = defaultdict(list)
    for file in forms[form]:
        versions[file.identity].append(file)
    scans = [_one_version(versions[identity]) for identity in sorted(versions, key=natural)]

    notes = []
    if len(forms) > 1:
        notes.append(
            f"The runs come in {len(forms)} forms, and those like {scans[0].file.path.name} are used. "
            "'space' and 'entities' choose others."
        )
    expected = {key: values for key, values in wanted.items() if key in IDENTITY}
    expected["task"] = {file.entities.get("task", "") for file in files}
    if left_out := _left_out(layout, scans, expected):
        notes.append(
            f"Runs with no version like {scans[0].file.path.name} are left out: {listing(left_out, 3)}."
        )
    return scans, notes


def _left_out(layout: Layout, scans: list[Scan], expected: Mapping[str, Collection[str]]) -> list[str]:
    """Name one file of each run, raw or preprocessed, that has the `expected` entities but is not in `scans`."""
    chosen = {scan.file.identity for scan in scans}
    names = {
        file.identity: file.path.name
        for root in layout.roots
        for file in layout.bold(root)
        if file.identity not in chosen
        and all(file.entities.get(key, "") in expected[key] for key in expected)
    }
    return list(names.values())


def tasks_with_events(layout: Layout, files: list[File]) -> list[str]:
    """Return the tasks that have events, from the most runs to the fewest. Rest is never one."""
    runs = {file.identity: file for file in files}.values()
    tasks = Counter(
        file.entities.get("task", "") for file in runs if layout.inherited(file, "events", ".tsv")
    )
    return [task for task, _ in tasks.most_common() if task not in ("rest", "resting", "restingstate")]


def is_own(space: str) -> bool:
    """Say whether a ``space-`` entity, or the lack of one, stands for a subject's own space."""
    return not space or space.casefold() in OWN_SPACES


def run_labels(scans: list[Scan]) -> list[str]:
    """Name each scan by its run number and by whatever else differs between the scans of a subject."""
    keys = [
        key
        for key in IDENTITY[1:]
        if key == "run"
        or len({_values(scan.file, ("sub", key)) for scan in scans}) > len({scan.subject for scan in scans})
    ]
    labels = [
        "_".join(f"{key}-{scan.file.entities[key]}" for key in keys if key in scan.file.entities)
        for scan in scans
    ]
    return [label or "run" for label in labels]


def _values(file: File, keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(file.entities.get(key, "") for key in keys)


def _preference(form: tuple[str, ...]) -> tuple[object, ...]:
    """Templates come first, since they let subjects be pooled; then volumes, which have the most uses."""
    space, kind, *_ = form
    own = (*OWN_SPACES, "").index(space.casefold()) if is_own(space) else -1
    kinds = ["nifti", "cifti", "gifti"]
    return own, kinds.index(kind), space != "MNI152NLin2009cAsym", natural(form)


def _one_version(files: list[File]) -> Scan:
    """Keep one version of a scan: two would pass as separate runs, and leak into each other's tests."""
    files = [file for file in files if file.entities.get("desc") == "preproc"] or files
    files = [file for file in files if "echo" not in file.entities] or files
    if len({file.entities.get("hemi") for file in files}) < len(files):
        first = files[0]
        second = next(file for file in files[1:] if file.entities.get("hemi") == first.entities.get("hemi"))
        differing = sorted(first.entities.items() ^ second.entities.items())
        fix = "Remove one."
        if differing:
            fix = 'Choose under [responses], as in entities = {{{} = "{}"}}.'.format(*differing[0])
        raise InputError(f"{first.path} and {second.path.name} are versions of the same run. {fix}")
    return Scan(tuple(files))
