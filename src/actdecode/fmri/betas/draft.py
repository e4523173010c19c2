"""A first draft of the table of responses, from the names of loose image files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from actdecode.data import InputError
from actdecode.fmri.betas.labels import further_columns, read_labels
from actdecode.fmri.betas.search import SCAN, SUBJECT, files_under, whose
from actdecode.fmri.formats import SUFFIXES, open_image
from actdecode.fmri.gifti import without_side
from actdecode.store.tables import TABLES

IMAGES = [f"*{suffix}" for suffix in SUFFIXES]
NOT_RESPONSES = re.compile(
    r"t[12]w(?![a-z]|.*_)|_bold\.|dseg|probseg|atlas|\.(surf|shape|d?label)\.", re.IGNORECASE
)
EXTENSION = re.compile(
    r"(\+(orig|tlrc))?(\.(func|dscalar|dtseries|pscalar|nii|gii|img|npy|gz|head|mg[hz]))+$", re.IGNORECASE
)
LABEL_FILE = re.compile(r"(.*?)[-_.]?(labels?|names|conditions|stimuli)?\.(txt|tsv|csv|xlsx)", re.IGNORECASE)
LIKELY = {
    "stimulus": (
        "cond(ition)?_?name",
        "conditions?",
        "trial_type",
        "labels?|targets?",
        "category|class",
        "cond.*",
        "names?",
    ),
    "run": ("run_?(num(ber)?|id)|runs", "half", "chunks?", "part(ition)?", "fold"),
}
"""What other people call two of our columns, from the likeliest name down."""
COEFFICIENT = re.compile(r"(.+)#\d+_Coef")
"""AFNI's label for a beta, among the statistics in one file."""


def is_mask(path: Path) -> bool:
    """Say whether a file's name marks it as a mask. ``masked_betas`` is not one."""
    return bool(re.search("mask(?![a-z])", path.name.lower()))


def loose_images(root: Path) -> list[Path]:
    """Return the images at or under a path, but for masks, anatomy and BOLD runs."""
    return [f for f in files_under(root, IMAGES) if not is_mask(f) and not NOT_RESPONSES.search(f.name)]


def guess_columns(table: pd.DataFrame) -> dict[str, str]:
    """Return the columns that seem to stand for ``stimulus`` and ``run``, where a table has nothing for them."""
    given = {name for name in ("stimulus", "action", "labels", "run") if name in table and table[name].any()}
    guesses = {}
    for name, patterns in LIKELY.items():
        likely = [
            column
            for pattern in patterns
            for column in further_columns(table)
            if re.fullmatch(pattern, column)
        ]
        is_given = "run" in given if name == "run" else bool(given - {"run"})
        if likely and not is_given:
            guesses[name] = likely[0]
    return guesses


def draft_table(files: Sequence[Path]) -> tuple[pd.DataFrame, list[str]]:
    """Return a table with a row for each volume, and notes on what was guessed."""
    rows, notes = [], ["responses.tsv was drafted from the files' names. Check every column."]
    counts = [open_image([file]).rows for file in files]
    subjects, stimuli = subjects_and_names(files, one_volume_each=max(counts) == 1)
    for found, count, subject, name in zip(whose(files), counts, subjects, stimuli, strict=True):
        labels = _labels(found.path, count, notes) if count > 1 else pd.DataFrame({"stimulus": [name]})
        if labels is None:
            labels = pd.DataFrame({"stimulus": [f"stimulus-{n + 1}" for n in range(count)]})
            notes.append(
                "Some files do not name their volumes, which were called stimulus-1, stimulus-2 and so on. "
                "Name them: until then, the same position in two files is taken for the same stimulus."
            )
        blank = {"action": "", "run": "", "index": range(len(labels))}
        own = labels.assign(**{column: value for column, value in blank.items() if column not in labels})
        rows.append(own.assign(subject=subject, file=found.path, run=own["run"].map(found.run)))
    table = pd.concat(rows, ignore_index=True).fillna("")
    first = ["subject", "stimulus", "action", "run", "file", "index"]
    return table[[*first, *table.columns.drop(first)]], list(dict.fromkeys(notes))


def subjects_and_names(files: Sequence[Path], one_volume_each: bool) -> tuple[list[str], list[str]]:
    """Return each file's subject, and what is left of its name once all that is not a stimulus is gone."""
    stems = [EXTENSION.sub("", file.name) for file in files]
    stems = [without_side(s) if f.suffix.lower() == ".gii" else s for f, s in zip(files, stems, strict=True)]
    words = [re.findall(r"[^_.]+", SCAN.sub("", SUBJECT.sub("", stem))) for stem in stems]
    common = set.intersection(*map(set, words))
    words = [[word for word in name if word not in common and word.strip("- ")] for name in words]
    subjects = [found.subject for found in whose(files)]
    if len({file.parent for file in files}) == 1 and not any(SUBJECT.search(file.name) for file in files):
        # In one flat folder, a name is a subject, a stimulus, or the one and then the other.
        if not one_volume_each or min(map(len, words)) > 1:
            subjects = [name.pop(0) if name else files[0].parent.name for name in words]
        else:
            subjects = [whose([files[0].parent])[0].subject] * len(files)
    return subjects, ["_".join(name).strip("- ") or stem for name, stem in zip(words, stems, strict=True)]


def _labels(path: Path, count: int, notes: list[str]) -> pd.DataFrame | None:
    """Look for the labels of an image's `count` volumes in a file beside it, and then in the image itself."""
    for file in _label_files(path):
        with suppress(InputError):
            labels = read_labels(file, count)
            guesses = guess_columns(labels)
            labels = labels.assign(**{name: labels[column] for name, column in guesses.items()})
            if len(labels) != count or not labels["stimulus"].all():
                continue
            is_meant = _is_named_after(file, path)
            if not (is_meant or guesses or labels["action"].any()):
                continue
            for name, column in guesses.items():
                notes.append(f"Each {name} was taken from the column {column!r} of {file.name}.")
            if not is_meant:
                notes.append(f"The rows of {file.name} were taken to label the volumes, in order.")
            return labels
    return _own_labels(path)


def _label_files(image: Path) -> list[Path]:
    """Return the files that may label an image: ``x_label.txt`` for ``x_beta.nii`` first, then those of no subject."""
    tables = [file for file in sorted(image.parent.iterdir()) if file.suffix.lower() in TABLES]
    own = sorted(
        (file for file in tables if _is_named_after(file, image)), key=lambda file: -len(_prefix(file))
    )
    shared = [
        file for file in tables if not (file in own or SUBJECT.search(file.name) or SCAN.search(file.name))
    ]
    return own + shared


def _prefix(file: Path) -> str:
    return LABEL_FILE.sub(r"\1", file.name)


def _is_named_after(file: Path, image: Path) -> bool:
    return not _prefix(file) or bool(re.match(rf"{re.escape(_prefix(file))}[-_.+]", image.name))


def _own_labels(path: Path) -> pd.DataFrame | None:
    """Return the names that a CIFTI or AFNI file has for its maps. Of AFNI's statistics, only betas are kept."""
    import nibabel as nib

    names: list[str] = []
    if path.name.lower().endswith(("scalar.nii", ".head")):
        header: Any = nib.load(path).header
        if path.suffix.lower() == ".head":
            stored = header.get_volume_labels() or []
        else:
            stored = getattr(header.get_axis(0), "name", [])
        names = [str(name).strip() for name in stored]
    betas = {index: match[1] for index, name in enumerate(names) if (match := COEFFICIENT.fullmatch(name))}
    if betas:
        return pd.DataFrame({"stimulus": betas.values(), "index": betas.keys()})
    is_named = len(set(names)) > 1 and all(name.strip("#0123456789") or name.isdigit() for name in names)
    return pd.DataFrame({"stimulus": names}) if is_named else None
