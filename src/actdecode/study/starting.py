"""A first `study.toml` for the data that a researcher already has."""

import os
import textwrap
from pathlib import Path

import pandas as pd
import tomli_w

from actdecode.data import InputError
from actdecode.fmri import recognise
from actdecode.store.atomic import write_text
from actdecode.store.publishing import require_writable
from actdecode.store.tables import TABLES, read_table, write_table
from actdecode.study.loading import load_study

ACROSS = '# protocols = ["new-subject", "new-video"]'
WITHIN = 'protocols = ["within-subject"]'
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

# Video features let the decoder rank actions that it was never trained on. Each stimulus needs a file.
# [features]
# backbone = "microsoft/xclip-base-patch32"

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
    out = out or (home if os.access(home, os.W_OK) and home.stat().st_mode & 0o222 else Path()) / "study.toml"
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
    notes, responses = list(found.notes), tomli_w.dumps({"responses": found.settings})

    def write(stimuli: Path | None, protocols: str) -> None:
        table = {"table": Path(os.path.relpath(stimuli, folder)).as_posix()} if stimuli else None
        text = TEMPLATE.format(
            summary=found.summary,
            notes="".join(f"# {line}\n" for note in notes for line in textwrap.wrap(note, 108)),
            responses=responses,
            stimuli=tomli_w.dumps({"stimuli": table}) if table else '# [stimuli]\n# table = "stimuli.csv"\n',
            protocols=protocols,
        )
        write_text(out, text)

    write(stimuli, ACROSS)
    try:
        listed = load_study(out).responses.plan()
    except InputError as error:
        return out, [*notes, str(error)]
    if stimuli is None and (listed.samples["action"] == "").any() and not (folder / "stimuli.tsv").exists():
        names = listed.samples["stimulus"].unique()
        write_table(
            stimuli := folder / "stimuli.tsv", pd.DataFrame({"stimulus": names, "action": names, "file": ""})
        )
        notes.append(
            "stimuli.tsv takes each stimulus to be an action of its own. Give videos of one action one name."
        )
    write(stimuli, ACROSS if len(listed.subjects) > 1 and listed.shares_space else WITHIN)
    return out, notes


def _stimulus_table(folder: Path) -> Path | None:
    for file in sorted(file for file in folder.iterdir() if file.suffix.lower() in TABLES):
        try:
            if "subject" not in read_table(file, ["stimulus", "action"]):
                return file
        except InputError:
            continue
    return None
