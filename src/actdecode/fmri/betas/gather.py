"""Joining many images into one matrix, with little more memory than the matrix itself.

A first pass finds the voxels worth keeping, so that a second can write each value straight to its place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from actdecode.data import Array, Arrays, InputError, Responses, Space
from actdecode.fmri.formats import Image
from actdecode.store.memory import available_memory, require_memory
from actdecode.store.runner import Runner, Task


@dataclass(frozen=True, eq=False)
class Part:
    """One subject's samples in one image.

    Attributes
    ----------
    rows, columns
        What to take from the image. The rows ascend.
    samples : (rows,) int
        The sample that each row becomes.
    space
        Where the columns lie.
    """

    subject: str
    image: Image
    rows: Array
    columns: Array
    samples: Array
    space: Space

    def blocks(self, keep: Array | slice = slice(None)) -> Iterator[tuple[Array, Array]]:
        """Yield sample numbers with their float32 values, for some of the columns."""
        for where, block in self.image.blocks(self.rows, self.columns[keep]):
            yield self.samples[where], block.astype(np.float32, copy=False)


def planned_spaces(parts: Sequence[Part]) -> Responses:
    """Join the parts' spaces from their headers alone. The result has the spaces and notes, and no data."""
    return _join([(group[0], np.zeros((1, len(group[0].space)))) for group in _groups(parts)])


def gather(parts: Sequence[Part], drop_background: bool, runner: Runner) -> tuple[Responses, Array]:
    """Return the parts as responses, and the numbers of the samples that hold any values.

    Parameters
    ----------
    drop_background
        Whether to leave out the voxels that never change.
    """
    if not (drop_background and parts[0].space.kind == "nifti"):
        _require_room(sum(len(part.rows) for part in parts), min(len(part.space) for part in parts))
    # Some formats can only be loaded whole, which bounds how many are open at once.
    memory = max(8 * len(part.rows) * len(part.columns) * part.image.slow for part in parts)
    parts = _unpack(parts, runner)
    groups = _groups(parts)
    tasks = [Task(None, partial(_survey, group)) for group in groups]
    surveys = runner.run("Checking responses", tasks, memory=memory)
    filled = [number for number, survey in enumerate(surveys) if len(survey["kept"])]
    ranges = [(groups[number][0], surveys[number]["range"]) for number in filled]
    if not ranges:
        raise InputError(f"Every response is zero or NaN, starting with {parts[0].image}. Check any mask.")
    joined = _join(ranges)
    spaces, notes = _without_background(joined) if drop_background else (dict(joined.spaces), [])

    kept = np.sort(np.concatenate([survey["kept"] for survey in surveys]))
    width = max(map(len, spaces.values()))
    _require_room(len(kept), width)
    values = np.zeros((len(kept), width), np.float32)
    subjects = np.empty(sum(len(part.rows) for part in parts), object)
    for part in parts:
        subjects[part.samples] = part.subject
    owners = {part.subject: spaces[part.subject] for part, _ in ranges}
    live = [groups[number] for number in filled]
    tasks = [Task(None, partial(_fill, values, kept, group, owners[group[0].subject])) for group in live]
    runner.run("Reading responses", tasks, memory=memory)
    responses = Responses.of(values, notes=[*joined.notes, *notes], subject=subjects[kept])
    return replace(responses, spaces=owners), kept


def _require_room(samples: int, voxels: int) -> None:
    what = f"A matrix of {samples:,} responses by {voxels:,} voxels"
    require_memory(4 * samples * voxels, what, "Give [responses] a 'mask', or a smaller one.")


def _groups(parts: Sequence[Part]) -> list[list[Part]]:
    groups: dict[tuple[str, int], list[Part]] = {}
    for part in parts:
        groups.setdefault((part.subject, id(part.space)), []).append(part)
    return list(groups.values())


def _join(summaries: Sequence[tuple[Part, Array]]) -> Responses:
    return Responses.concat(
        [
            Responses.of(rows, part.space, subject=part.subject, source=str(part.image))
            for part, rows in summaries
        ]
    )


def _unpack(parts: Sequence[Part], runner: Runner) -> list[Part]:
    """Hold slow images in memory if there is room to spare, so that the two passes unpack them once."""
    slow = [part for part in parts if part.image.slow]
    if sum(4 * len(part.rows) * len(part.columns) for part in slow) > available_memory() / 4:
        return list(parts)

    def read(part: Part) -> Arrays:
        return {"values": part.image.read(part.rows, part.columns)}

    held = {}
    results = runner.run("Unpacking responses", [Task(None, partial(read, part)) for part in slow])
    every = np.arange(max((max(len(part.rows), len(part.columns)) for part in slow), default=0))
    for part, result in zip(slow, results, strict=True):
        rows, columns = result["values"].shape
        image = Image.of(part.image.paths, rows, part.space, partial(np.asarray, result["values"]))
        held[part] = replace(part, image=image, rows=every[:rows], columns=every[:columns])
    return [held.get(part, part) for part in parts]


def _survey(group: Sequence[Part]) -> Arrays:
    """Return the samples that hold any values, and each voxel's (2, voxels) range over them, or NaN."""
    low = np.full(len(group[0].space), np.inf, np.float32)
    high, kept = -low, []
    for part in group:
        for samples, block in part.blocks():
            filled = (np.abs(block) > 0).any(axis=1)
            kept.append(samples[filled])
            block = block if filled.all() else block[filled]
            np.minimum(low, block.min(axis=0, initial=np.inf), out=low)
            np.maximum(high, block.max(axis=0, initial=-np.inf), out=high)
    return {"kept": np.concatenate(kept), "range": np.stack([low, high])}


def _without_background(ranges: Responses) -> tuple[dict[str, Space], list[str]]:
    """Drop the voxels that never change among the subjects who share them."""
    spaces: dict[str, Space] = {}
    dropped = 0
    owners: dict[int, list[str]] = {}
    for subject, space in ranges.spaces.items():
        owners.setdefault(id(space), []).append(subject)
    for subjects in owners.values():
        theirs = ranges[np.isin(ranges.label("subject"), subjects)]
        varies = theirs.values.min(axis=0) < theirs.values.max(axis=0)
        if not varies.any():
            source = theirs.label("source")[0]
            raise InputError(f"{source}: no voxel differs between responses, so there is nothing to decode.")
        spaces |= dict.fromkeys(subjects, theirs.space[varies])
        dropped += (~varies).sum()
    return spaces, [f"{dropped:,} voxels never change, and were dropped as background."] if dropped else []


def _fill(values: Array, kept: Array, group: Sequence[Part], space: Space) -> Arrays:
    columns = group[0].space.locate(space)
    for part in group:
        for samples, block in part.blocks(columns):
            rows = np.searchsorted(kept, samples).clip(max=len(kept) - 1)
            found = kept[rows] == samples
            values[rows[found], : len(space)] = block if found.all() else block[found]
    return {}
