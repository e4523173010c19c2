"""A first `study.toml` for the data that a researcher already has."""

import os
import re
import textwrap
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd
import tomli_w

from actdecode.data import InputError, Responses
from actdecode.data.names import plain_name
from actdecode.fmri import Recognised, recognise
from actdecode.fmri.bids.benchmark import find_captions
from actdecode.fmri.layouts import relative_path
from actdecode.store.atomic import write_text
from actdecode.store.publishing import require_writable
from actdecode.store.tables import TABLES, read_table, write_table
from actdecode.study.checking import Checked
from actdecode.study.loading import load_study

ACROSS = '# protocols = ["new-subject", "new-video"]'
WITHIN = 'protocols = ["within-subject"]'
EACH_AN_ACTION = (
    "stimuli.tsv takes each stimulus to be an action of its own. Give videos of one action one name."
)
FIXED = """\
protocols = ["fixed-split"]

# The data set's own split, in this direction only. To test a new person, replace 'within' by hold_out = ["subject"].
[protocols.fixed-split]
train = {{ task = "{}" }}
test = {{ task = "{}" }}
within = "subject\""""
FEATURES = """\
# Video features let the decoder rank actions that it was never trained on. Each stimulus needs a file.
# [features]
# backbone = "microsoft/xclip-base-patch32"
"""
CAPTIONS = """\
# The data set's captions let the decoder identify videos, and rank actions, that it was never trained on.
# [features]
# backbone = "sentence-transformers/all-MiniLM-L6-v2"
"""
NO_ACTIONS = (
    "The events name no actions: their trial_type only tells the tasks apart. Put each video's action in stimuli.tsv, "
    "with semicolons between several. They must come from the data set's annotations or from you; in BOLD Moments, "
    "they are the 'actions' of derivatives/stimuli_metadata/annotations.json. Until then each video is an action of "
    "its own, which a new video can be given only through [features]."
)
TEMPLATE = """\
# A study of {summary}. Paths are relative to this file.
# Check it with 'actdecode check', then run it with 'actdecode run'.

{notes}{responses}
# Columns: stimulus, action, and perhaps file, set and role.
{stimuli}
[evaluation]
# new-subject: a person the decoder has not met.  new-video: and videos that it has not seen.
# new-action: and actions (needs [features]).  calibrated: after a short scan of that person.
# within-subject: the same person, another run.
{protocols}

{features}
# The decoder 'default' always runs. Others are compared with it.
# [decoders.ridge]
# model = "ridge"

# [regions.visual]
# brodmann = [17, 18, 19]
"""


def init_study(path: Path, out: Path | None = None) -> tuple[Path, list[str]]:
    """Write a study for the data at `path`, and return its file and what is left for the user to do.

    By default it goes beside the data, or in the current folder if that is read-only. Nothing is replaced.
    """
    home = path if path.is_dir() else path.parent
    is_writable = os.access(home, os.W_OK) and home.stat().st_mode & 0o222
    out = out or (home if is_writable else Path())
    out = out if out.suffix.lower() == ".toml" else out / "study.toml"
    found, folder = recognise(path, out.parent), out.parent
    for file in [out, *(folder / name for name in found.drafts)]:
        if file.exists():
            raise InputError(
                f"{file} exists already, and is left as it is. Move it, or choose another --out."
            )
    require_writable(folder)
    stimuli = _stimulus_table(home)
    for name, table in found.drafts.items():
        write_table(folder / name, table)
    _write(out, found, stimuli)
    try:
        planned = load_study(out).responses.plan()
        listed = planned.samples
        names = listed["stimulus"].unique()
        unnamed = (listed["action"] == "").any() or _names_only_tasks(listed)
        if stimuli is None and unnamed and not (folder / "stimuli.tsv").exists():
            stimuli = folder / "stimuli.tsv"
            write_table(stimuli, pd.DataFrame({"stimulus": names, "action": names, "file": ""}))
            found = replace(
                found, notes=(*found.notes, NO_ACTIONS if _names_only_tasks(listed) else EACH_AN_ACTION)
            )
        elif stimuli and "bids" not in found.settings and (endings := _endings(names, stimuli)):
            note = f"'strip' takes off the endings that some stimuli's names have beyond those in {stimuli.name}."
            found = replace(found, settings=found.settings | {"strip": endings}, notes=(*found.notes, note))
        _write(out, found, stimuli, _protocols(found, planned), _features(home, names[0], folder))
        Checked.of(load_study(out), fit_glms=False)
    except InputError as error:
        return out, [*found.notes, f"It cannot run yet. {error}"]
    return out, list(found.notes)


def _names_only_tasks(samples: pd.DataFrame) -> bool:
    """Say whether the events' actions are no more than the names of the tasks, each of which has many stimuli."""
    if "task" not in samples:
        return False
    tasks = samples.groupby("task")[["action", "stimulus"]].nunique()
    return bool((tasks["action"] == 1).all() and (tasks["stimulus"] > 1).all())


def _protocols(found: Recognised, planned: Responses) -> str:
    if isinstance(split := found.settings.get("task"), list):
        return FIXED.format(*split)
    return ACROSS if len(planned.subjects) > 1 and planned.shares_space else WITHIN


def _features(home: Path, stimulus: str, folder: Path) -> str:
    """Return a `[features]` table to uncomment, for the data set's captions if it has any."""
    if not (captions := find_captions(home, stimulus)):
        return FEATURES
    keys = tomli_w.dumps(
        {"table": relative_path(captions[0].resolve(), folder.resolve()), "text": captions[1]}
    )
    return CAPTIONS + textwrap.indent(keys, "# ")


def _write(
    out: Path, found: Recognised, stimuli: Path | None, protocols: str = ACROSS, features: str = FEATURES
) -> None:
    table = {"table": relative_path(stimuli, out.parent.resolve())} if stimuli else None
    text = TEMPLATE.format(
        summary=found.summary,
        protocols=protocols,
        features=features,
        notes="".join(f"# {line}\n" for note in found.notes for line in textwrap.wrap(note, 108)),
        responses=tomli_w.dumps({"responses": found.settings}),
        stimuli=tomli_w.dumps({"stimuli": table}) if table else '# [stimuli]\n# table = "stimuli.csv"\n',
    )
    write_text(out, text)


def _endings(names: Iterable[str], table: Path) -> list[str]:
    """Return the words that some names end in, without which they are stimuli of a table."""
    known = set(read_table(table, ["stimulus"])["stimulus"].map(plain_name))
    endings = set()
    for name in (name for name in names if plain_name(name) not in known):
        # An ending with a digit may well tell two videos apart.
        starts = [word.start() for word in re.finditer(r"[_ -](?=\D+$)", name)]
        endings |= {name[start:] for start in starts if plain_name(name[:start]) in known}
    return sorted(endings)


def _stimulus_table(folder: Path) -> Path | None:
    for file in sorted(file for file in folder.iterdir() if file.suffix.lower() in TABLES):
        try:
            if "subject" not in read_table(file, ["stimulus", "action"]):
                return file
        except InputError:
            continue
    return None
