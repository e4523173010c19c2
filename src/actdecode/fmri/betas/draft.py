"""A first draft of the table of responses, from the names of loose image files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from actdecode.data import InputError
from actdecode.fmri.betas.labels import read_labels
from actdecode.fmri.betas.search import SCAN, SUBJECT, files_under, whose
from actdecode.fmri.formats import SUFFIXES, open_image
from actdecode.fmri.gifti import SIDE

IMAGES = [f"*{suffix}" for suffix in SUFFIXES]
NOT_RESPONSES = re.compile(
    r"t[12]w(?![a-z]|.*_)|_bold\.|dseg|probseg|atlas|\.(surf|shape|d?label)\.", re.IGNORECASE
)
EXTENSION = re.compile(r"(\.(func|dscalar|dtseries|pscalar|nii|gii|img|npy|gz))+$", re.IGNORECASE)
LABEL_FILE = re.compile(r"(.*?)[-_.]?(labels?|names|conditions|stimuli)?\.(txt|tsv|csv|xlsx)", re.IGNORECASE)


def is_mask(path: Path) -> bool:
    """Say whether a file's name marks it as a mask. ``masked_betas`` is not one."""
    return bool(re.search("mask(?![a-z])", path.name.lower()))


def loose_images(root: Path) -> list[Path]:
    """Return the images at or under a path, but for masks, anatomy and BOLD runs."""
    return [f for f in files_under(root, IMAGES) if not is_mask(f) and not NOT_RESPONSES.search(f.name)]


def draft_table(files: Sequence[Path]) -> tuple[pd.DataFrame, list[str]]:
    """Return a table with a row for each volume, and notes on what was guessed."""
    rows, notes = [], ["responses.tsv was drafted from the files' names. Check every column."]
    counts = [open_image([file]).rows for file in files]
    subjects, stimuli = _names(files, one_volume_each=max(counts) == 1)
    for found, count, subject, name in zip(whose(files), counts, subjects, stimuli, strict=True):
        labels = _labels(found.path, count) if count > 1 else pd.DataFrame({"stimulus": [name]})
        if labels is None:
            labels = pd.DataFrame({"stimulus": [f"stimulus-{n + 1}" for n in range(count)]})
            notes.append(
                "Some files do not name their volumes, which were called stimulus-1, stimulus-2 and so on. "
                "Name them: until then, the same position in two files is taken for the same stimulus."
            )
        own = labels.reindex(columns=["stimulus", "action", "run"], fill_value="")
        rows.append(
            own.assign(subject=subject, file=found.path, index=range(count), run=own["run"].map(found.run))
        )
    table = pd.concat(rows, ignore_index=True)
    return table[["subject", "stimulus", "action", "run", "file", "index"]], list(dict.fromkeys(notes))


def _names(files: Sequence[Path], one_volume_each: bool) -> tuple[list[str], list[str]]:
    """Return each file's subject, and what is left of its name once all that is not a stimulus is gone."""
    stems = [EXTENSION.sub("", file.name) for file in files]
    stems = [SIDE.sub("", s) if f.suffix.lower() == ".gii" else s for f, s in zip(files, stems, strict=True)]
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


def _labels(path: Path, count: int) -> pd.DataFrame | None:
    """Look for names beside an image, such as ``x_label.txt`` for ``x_beta.nii``, and then in it."""
    import nibabel as nib

    matches = [LABEL_FILE.fullmatch(file.name) for file in sorted(path.parent.iterdir())]
    for match in sorted(filter(None, matches), key=lambda match: -len(match[1])):
        if not match[1] or re.match(rf"{re.escape(match[1])}[-_.]", path.name):
            with suppress(InputError):
                if len(labels := read_labels(path.with_name(match[0]))) == count:
                    return labels
    if path.name.lower().endswith("scalar.nii"):
        image: Any = nib.load(path)
        names = [str(name).strip() for name in getattr(image.header.get_axis(0), "name", [])]
        if all(names) and len(set(names)) > 1:
            return pd.DataFrame({"stimulus": names})
    return None
