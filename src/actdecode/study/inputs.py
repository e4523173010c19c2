"""The files that a study reads, so that no output moves or replaces one."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from actdecode.data import InputError, Responses
from actdecode.store.settings import resolve
from actdecode.store.tables import TABLES, read_table
from actdecode.study.loading import load_study
from actdecode.study.plan import join_stimuli
from actdecode.study.settings import Study
from actdecode.study.stimuli import StimulusTable
from actdecode.video import Backbone

FILE_COLUMNS = ("file", "labels", "events", "film")
"""The columns in which a table of responses or of stimuli names other files."""


def study_inputs(study: Study, responses: Responses, stimuli: StimulusTable) -> list[Path]:
    """Return every file that a study's settings name, and every file that its tables lead to."""
    found = set(with_listed_files(named_files([study.responses, study.stimuli])))
    for path in named_files([study, study.file]):
        found |= {Path(str(path).replace("{subject}", subject)) for subject in responses.subjects}
    found |= set(map(Path, responses.samples["source"].unique()))
    found |= {clip.path for clip in stimuli.clips()}
    return sorted(path for path in found if path.is_file())


def planned_inputs(study: Study) -> Iterator[Path]:
    """Yield the `study_inputs` from the study's labels alone. Nothing is read until the first is asked for."""
    yield from study_inputs(study, *join_stimuli(study))


def with_listed_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield some paths and, after each table of files or TOML file, the files that it lists."""
    for path in paths:
        yield path
        if path.suffix.lower() == ".toml":
            study = load_study(path)
            yield from with_listed_files(named_files([study.responses, study.stimuli]))
        elif path.suffix.lower() in TABLES:
            with suppress(InputError):  # it lists no files
                table = read_table(path, ["file"], FILE_COLUMNS)
                names = {name for column in FILE_COLUMNS for name in table[column] if name}
                yield from (resolve(path.parent, name) for name in names)


def named_files(value: object) -> Iterator[Path]:
    """Yield the paths in some settings, however deep."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Backbone):
        yield from value.files()
    elif isinstance(value, BaseModel):
        yield from named_files(dict(value))
    elif isinstance(value, Mapping):
        yield from named_files(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from named_files(item)
