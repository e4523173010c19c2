"""A fine-tuning run, from labelled clips to a weights file."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from actdecode.data import InputError
from actdecode.store.digest import digest
from actdecode.store.runner import Runner
from actdecode.video import published
from actdecode.video.clips import Clip
from actdecode.video.finetuning.examples import Example
from actdecode.video.finetuning.feeding import make_feed
from actdecode.video.finetuning.learner import Learner
from actdecode.video.finetuning.loop import Loop, write_tensors
from actdecode.video.finetuning.recipe import Finetune, Summary
from actdecode.video.finetuning.screening import Parts, screen
from actdecode.video.finetuning.team import join
from actdecode.video.threads import attempt
from actdecode.video.tuned import Tuning, read_metadata, read_tuning

VERSION = 1


def run(
    examples: Sequence[Example], out: Path, recipe: Finetune, stimuli: Sequence[Clip], runner: Runner
) -> Summary | None:
    """Train, resume, or find the work already done."""
    partial = out.with_name(f"{out.name}.partial")
    published.check(recipe.start, stimuli)
    with join(runner) as team:
        # The first process downloads the checkpoint, while the others wait. All then meet any error alike.
        team.gather(team.leads and attempt(published.checkpoint)(recipe.start))
        learner = Learner(recipe, len({example.label for example in examples}), team)
        parts = screen(examples, stimuli, recipe, runner, team)
        if parts.unreadable:
            team.say(f"Leaving out {len(parts.unreadable)} of {len(examples)} clips, which cannot be read:")
            team.say("\n".join(f"  {name}: {reason}" for name, reason in parts.unreadable.items()))
        identity = _identity(recipe, parts)
        for path in (out, partial):
            if path.exists() and (read_metadata(path) or {}).get("run") != identity:
                raise InputError(
                    f"{path} exists, and does not come from these clips and settings. "
                    "Choose another output file, or delete it to start afresh."
                )
        if out.exists():
            summary = Summary.model_validate_json((read_metadata(out) or {})["summary"])
            summary = summary.model_copy(update={"weights": out, "unreadable": parts.unreadable})
            return summary if team.leads else None
        feed = make_feed(recipe, Runner(runner.cache, team.cpus, str(team.device)))
        with threadpool_limits(min(team.cpus, torch.get_num_threads())):
            weights, history = Loop(learner, parts, feed, partial, identity).train()
        if not team.leads:
            return None
    summary = Summary(
        weights=out,
        classes=parts.classes,
        training=len(parts.training),
        validation=len(parts.validation),
        unreadable=parts.unreadable,
        history=history,
    )
    # Weights get shared, so the file records none of this machine's paths.
    shared = summary.model_copy(update={"weights": Path(out.name), "unreadable": {}})
    notes = {
        "run": identity,
        "recipe": recipe.model_dump_json(exclude={"weights"}),
        "summary": shared.model_dump_json(),
    }
    write_tensors(out, weights, _tuning(recipe, parts).metadata() | notes)
    partial.unlink()
    return summary


def _identity(recipe: Finetune, parts: Parts) -> str:
    clips = [
        [(s.content, s.clip.span, label) for s, label in part] for part in (parts.training, parts.validation)
    ]
    start = published.checkpoint(recipe.start)
    return digest("finetune", VERSION, recipe.model_dump(exclude={"weights"}), start, parts.classes, clips)


def _tuning(recipe: Finetune, parts: Parts) -> Tuning:
    """Describe the network, with every clip that this run or an earlier one in its line has used."""
    earlier, view = read_tuning(recipe.weights), published.view_of(recipe.start)
    seen = earlier.seen if earlier else {}
    for example, _ in parts.training + parts.validation:
        start, end = example.clip.span
        seen.setdefault(example.content, []).append((start, None if math.isinf(end) else end))
    return Tuning(
        classes=parts.classes,
        units=recipe.units,
        non_local=recipe.non_local,
        frames=view.frames,
        size=view.size,
        seen=seen,
    )
