"""Fine-tuning X3D on labelled clips."""

from collections.abc import Sequence
from pathlib import Path

from actdecode.store.atomic import require_suffix
from actdecode.store.cache import Cache
from actdecode.store.devices import require_torch
from actdecode.store.publishing import require_writable_file
from actdecode.store.runner import Runner
from actdecode.video.clips import Clip
from actdecode.video.finetuning.examples import read_examples
from actdecode.video.finetuning.recipe import Finetune, Summary

__all__ = ["Finetune", "Summary", "finetune"]


def finetune(
    source: str | Path,
    out: str | Path,
    recipe: Finetune | None = None,
    stimuli: Sequence[Clip] = (),
    runner: Runner | None = None,
) -> Summary | None:
    """Train on the clips at `source`, and write the best epoch to `out` as weights for a study.

    Called again after an interruption, it goes on from where it stopped.

    Parameters
    ----------
    source
        A folder with one folder of clips per class, or a table of clips.
    out
        The safetensors file to write. The result of another run is never overwritten.
    recipe
        By default, the paper's.
    stimuli
        The study's clips. Training on any of them, or on a copy, is refused.
    runner
        The cache, CPUs and device to use.

    Returns
    -------
    How training went. Under torchrun, every process but the first returns None.
    """
    recipe = recipe or Finetune()
    require_writable_file(Path(out), [source, *recipe.start.files()])
    require_suffix(Path(out), [".safetensors"], "weights")
    require_torch("Fine-tuning")
    examples = read_examples(Path(source), recipe.classes)

    from actdecode.video.finetuning.job import run

    return run(examples, Path(out), recipe, stimuli, runner or Runner(Cache.default()))
