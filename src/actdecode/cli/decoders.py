"""The commands that keep a decoder, and use it."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from actdecode.cli.terminal import Overrides, show, tell


def fit(
    study: Path,
    /,
    *,
    out: Path = Path("decoder.safetensors"),
    decoder: str = "default",
    region: str = "all",
    overrides: Overrides = (),
) -> None:
    """Fit a decoder on all of a study's responses, and save it.

    Parameters
    ----------
    study
        The study's TOML file, or the folder that holds its study.toml.
    out
        The .safetensors file to write.
    decoder
        Which of the study's decoders.
    region
        Which of the study's regions, or 'all' for every voxel.
    """
    from actdecode.store.atomic import require_suffix
    from actdecode.store.publishing import keeping_earlier
    from actdecode.study import fit_study, load_study
    from actdecode.study.inputs import planned_inputs

    require_suffix(out, [".safetensors"], "a decoder")
    settings = load_study(study, overrides)
    with keeping_earlier(out, planned_inputs(settings)) as draft:
        fitted = fit_study(settings, decoder, region)
        fitted.save(draft)
    print(f"Wrote {out}: {fitted}")


def predict(
    decoder: Path,
    /,
    *responses: Path,
    out: Path | None = None,
    calibration: tuple[Path, ...] = (),
    actions: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    videos: Literal["same", "new", "unknown"] = "unknown",
    batch: bool = False,
    mask: Path | None = None,
    top: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 5,
) -> None:
    """Rank actions for a person's responses.

    Parameters
    ----------
    decoder
        A file that 'fit' wrote.
    responses
        NIfTI, CIFTI, GIFTI, AFNI, MGZ or .npy files with one response per volume or row; or tables of them, with the
        column 'file', and perhaps 'index', 'subject' and 'stimulus'. For a decoder of time series, tables of
        runs. A TOML file stands for its [responses].
    out
        A .tsv, .csv, .xlsx or .json file to write. By default the ranking is printed.
    calibration
        A table of this person's responses to some of the training videos, or an image of unlabelled ones.
        For a decoder that is aligned on a film, a table of their runs of that film. Repeatable.
    actions
        The actions to rank, separated by spaces, after the responses. With a video-text backbone, any names.
    videos
        Whether the person saw the training videos or new ones.
    batch
        Scale by these responses' own mean and spread. More accurate, but only for a whole, varied session.
    mask
        The voxels to read; for .npy files, where their columns lie. A TOML file names its own mask instead.
    top
        How many actions to list for each response.
    """
    from actdecode.data import InputError
    from actdecode.decode import load_decoder
    from actdecode.store.atomic import require_suffix
    from actdecode.store.publishing import keeping_earlier, require_writable_file
    from actdecode.store.tables import WRITERS, write_table
    from actdecode.study.inputs import with_listed_files
    from actdecode.study.predicting import calibrate, rank_actions, read_responses

    if not responses:
        raise InputError("Name the responses before any --actions: actdecode predict DECODER FILE...")
    if out is not None:
        require_suffix(out, list(WRITERS), "the ranking")
        inputs = [decoder, *responses, *calibration, *([mask] if mask else [])]
        require_writable_file(out, with_listed_files(inputs))
    fitted = load_decoder(decoder)
    found = read_responses(responses, mask, fitted)
    if calibration:
        fitted = calibrate(fitted, read_responses(calibration, mask, fitted), found)
    table = rank_actions(fitted, found, actions, videos, batch, top)
    tell("Note", found.notes)
    if out is None:
        show("Ranking", table)
        return
    with keeping_earlier(out) as draft:
        write_table(draft, table)
    print(f"Wrote {out}.")
