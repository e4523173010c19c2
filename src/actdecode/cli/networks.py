"""The commands that run and train video networks."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Overrides = Annotated[tuple[str, ...], Parameter(name="--set")]
"""Unlike `terminal.Overrides`, it has no help of its own, so each command's docstring says what can be set."""


def features(
    folder: Path,
    /,
    *,
    out: Path,
    backbone: str = "x3d-m",
    weights: Path | None = None,
    overrides: Overrides = (),
) -> None:
    """Store a network's layers and classifier for every video and picture in a folder.

    Parameters
    ----------
    folder
        The clips. Each is named after its file.
    out
        The HDF5 file to write. A study can name it as its backbone.
    backbone
        x3d-xs, x3d-s, x3d-m, i3d, i3d-inception, c3d, motion-energy, or a Hugging Face model as owner/name.
    weights
        Its checkpoint. By default the official one is downloaded.
    overrides
        Any other setting of a study's features table, as KEY=VALUE, such as frames=8. Repeatable.
    """
    from actdecode.store.atomic import require_suffix
    from actdecode.store.compute import Compute
    from actdecode.store.publishing import keeping_earlier
    from actdecode.store.typed import from_options
    from actdecode.video import Backbone, find_clips, write_features

    require_suffix(out, [".h5", ".hdf5"], "features")
    network = from_options(Backbone, overrides, backbone=backbone, weights=weights)
    clips = find_clips(folder)
    with keeping_earlier(out, [*network.files(), *(clip.path for clip in clips)]) as draft:
        network.check(clips)
        found = network.extract(clips, Compute().runner())
        write_features(draft, found)
    print(f"Wrote {out}: {found}")


def finetune(
    clips: Path,
    /,
    *,
    out: Path,
    study: Path | None = None,
    backbone: str = "x3d-m",
    weights: Path | None = None,
    epochs: int | None = None,
    quick: bool = False,
    no_non_local: bool = False,
    overrides: Overrides = (),
) -> None:
    """Fine-tune X3D with the paper's non-local block. An interrupted run goes on where it stopped.

    Parameters
    ----------
    clips
        A folder with one folder of clips per class, or a Kinetics-style table.
    out
        The weights file to write, for a study's features.weights.
    study
        A study whose stimuli must not be among the training clips.
    backbone
        x3d-xs, x3d-s or x3d-m.
    weights
        The checkpoint to start from. By default the official one is downloaded.
    epochs
        Passes over the clips. By default 15, as in the paper.
    quick
        Train only the non-local block and the head, on cached activations.
    no_non_local
        Leave out the non-local block.
    overrides
        Any other setting of the recipe, as KEY=VALUE, such as rate=0.001 or units=256. Repeatable.
    """
    from actdecode import video
    from actdecode.data import InputError
    from actdecode.store.typed import from_options
    from actdecode.study import load_study
    from actdecode.study.plan import join_stimuli

    options = {
        "backbone": backbone,
        "weights": weights,
        "epochs": epochs,
        "quick": quick,
        "non_local": not no_non_local,
    }
    recipe = from_options(video.Finetune, overrides, **options)
    stimuli = join_stimuli(load_study(study))[1] if study else None
    if stimuli and not stimuli.has_files:
        raise InputError(
            f"{study} gives no files for its stimuli, so no clip can be compared. Add a 'file' column."
        )
    shown = [clip for clip in stimuli.clips() if clip.has_file] if stimuli else []
    if summary := video.finetune(clips, out, recipe, shown):
        print(summary)
