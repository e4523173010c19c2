"""The command line. Each command imports what it needs, so that ``--help`` is quick."""

import errno
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

if TYPE_CHECKING:
    import pandas as pd

    from actdecode.study import Results

app = App(
    name="actdecode",
    help="Decode from fMRI which action a person saw in a video. Start with 'actdecode demo'.",
    help_format="markdown",
    default_parameter=Parameter(negative=()),
)

Overrides = Annotated[
    tuple[str, ...], Parameter(name="--set", help="Change a setting, as KEY=VALUE. Repeatable.")
]


@app.command(sort_key=0)
def demo(*, out: Path = Path("actdecode-demo"), no_report: bool = False) -> None:
    """Simulate a study, from videos to report. It downloads nothing.

    Parameters
    ----------
    out
        The folder for the results. The simulated study goes in its subfolder 'study'.
    no_report
        Write the tables only.
    """
    from actdecode.datasets.demo import write_demo

    run(write_demo(out / "study"), out=out, no_report=no_report)
    print("These subjects are simulated. For the paper's real ones: actdecode example tarhan-konkle DIR")


@app.command(sort_key=1)
def example(name: Literal["tarhan-konkle"], folder: Path, /) -> None:
    """Fetch a public data set, and write studies of it: study.toml (ours) and paper.toml (the paper's).

    Parameters
    ----------
    name
        The data set.
    folder
        Where to put it.
    """
    from actdecode.datasets.tarhan_konkle import write_example

    write_example(folder)
    print(f"The example is in {folder}. Next: actdecode run {folder / 'study.toml'}")


@app.command(sort_key=2)
def init(path: Path, /, *, out: Path | None = None) -> None:
    """Write a commented study.toml for your data.

    Parameters
    ----------
    path
        BIDS or fMRIPrep; betas from GLMsingle, SPM, BrainVoyager or MATLAB; images; or a table of them.
    out
        The file to write. By default, study.toml beside the data.
    """
    from actdecode.study.starting import init_study

    study, notes = init_study(path, out)
    print(f"Wrote {study}.", *(f"- {note}" for note in notes), f"Next: actdecode check {study}", sep="\n")


@app.command(sort_key=3)
def check(study: Path, /, *, decoder: tuple[str, ...] = (), overrides: Overrides = ()) -> None:
    """Validate every input, and show what was joined to what, the folds and the chance levels.

    Parameters
    ----------
    study
        The study's TOML file.
    decoder
        Check only this decoder. Repeatable.
    """
    from actdecode.study import load_study
    from actdecode.study.plan import Plan

    plan = Plan.of(load_study(study, overrides), decoder)
    folds, responses = plan.folds(), plan.responses
    files = plan.stimuli.rows.set_index("stimulus")["file"]
    joined = responses.samples.assign(file=responses.samples["stimulus"].map(files))
    joined[["source", "file"]] = joined[["source", "file"]].map(lambda name: Path(name).name)
    people = joined.groupby("subject", sort=False)
    subjects = people.agg(
        samples=("run", "size"),
        stimuli=("stimulus", "nunique"),
        actions=("action", "nunique"),
        runs=("run", "nunique"),
    )
    _show("Responses, joined to their stimuli", joined.loc[:, (joined != "").any()], rows=12)
    _show(
        "Subjects",
        subjects.reset_index().assign(space=[str(s) if len(s) else "" for s in responses.spaces.values()]),
    )
    _show("Folds", folds)
    for analysis in plan.analyses:
        features = f", with features from {analysis.backbone.backbone}" if analysis.backbone else ""
        print(
            f"Decoder {analysis.name}: {', '.join(analysis.protocols)}, on {', '.join(analysis.regions)}{features}"
        )
    print(*(f"Note: {note}" for note in responses.notes), f"{study} is ready to run.", sep="\n")


@app.command(sort_key=4)
def run(
    study: Path,
    /,
    *,
    out: Path | None = None,
    decoder: tuple[str, ...] = (),
    overrides: Overrides = (),
    no_report: bool = False,
) -> None:
    """Run a study, and write its tables, maps and report. An interrupted run goes on where it stopped.

    Parameters
    ----------
    study
        The study's TOML file.
    out
        The folder for the results. By default, 'results' beside the study.
    decoder
        Run only this decoder. Repeatable.
    no_report
        Write the tables only.
    """
    from actdecode.store.publishing import require_writable
    from actdecode.study import load_study, run_study

    study = study / "study.toml" if study.is_dir() else study
    settings = load_study(study, overrides)
    out = out or study.with_name("results" if study.stem == "study" else f"results-{study.stem}")
    require_writable(out)
    results = run_study(settings, decoder)
    results.save(out)
    print(*(f"Note: {note}" for note in results.record.notes), results, sep="\n")
    print(*(f"Limit: {limit}" for limit in settings.about.limits), sep="\n")
    for experiment, needs in settings.about.not_run.items():
        print(f"Not run: {experiment}. {needs}")
    print(f"Tables: {out}")
    if not no_report:
        _report(results, out)


@app.command(sort_key=5)
def report(results: Path, /) -> None:
    """Build report.html and its figures again from saved results.

    Parameters
    ----------
    results
        The folder that 'run' wrote.
    """
    from actdecode.study import Results

    _report(Results.load(results), results if results.is_dir() else results.parent)


@app.command(sort_key=6)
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
        The study's TOML file.
    out
        The file to write.
    decoder
        Which of the study's decoders.
    region
        Which of the study's regions.
    """
    from actdecode.store.publishing import keeping_earlier, require_writable
    from actdecode.study import fit_study, load_study

    require_writable(out.parent)
    with keeping_earlier(out) as draft:
        (fitted := fit_study(load_study(study, overrides), decoder, region)).save(draft)
    print(f"Wrote {out}: {fitted}")


@app.command(sort_key=7)
def predict(
    decoder: Path,
    /,
    *responses: Path,
    out: Path | None = None,
    calibration: Path | None = None,
    actions: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    videos: Literal["same", "new", "unknown"] = "unknown",
    batch: bool = False,
    mask: Path | None = None,
    top: int = 5,
) -> None:
    """Rank actions for a person's responses.

    Parameters
    ----------
    decoder
        A file that 'fit' wrote.
    responses
        NIfTI, CIFTI, GIFTI or .npy files with one response per volume or row; or one table of responses.
    out
        A TSV file to write. By default the ranking is printed.
    calibration
        A table of this person's responses to some of the training videos, or an image of unlabelled ones.
    actions
        The actions to rank. With a video-text backbone, any names.
    videos
        Whether the person saw the training videos or new ones.
    batch
        Scale by these responses' own mean and spread. More accurate, but only for a whole, varied session.
    mask
        The voxels to read; for .npy files, where their columns lie.
    top
        How many actions to list for each response.
    """
    from actdecode.data import InputError
    from actdecode.decode import load_decoder
    from actdecode.store.publishing import keeping_earlier
    from actdecode.store.tables import write_table
    from actdecode.study.keeping import rank_actions, read_responses

    if not responses or top < 1:
        raise InputError(
            "Name the responses to decode, and a --top of 1 or more: actdecode predict DECODER FILE..."
        )
    fitted = load_decoder(decoder)
    if calibration:
        fitted = fitted.calibrate(read_responses([calibration], mask, fitted))
    table = rank_actions(fitted, read_responses(responses, mask, fitted), actions, videos, batch, top)
    if out is None:
        _show("Ranking", table)
        return
    with keeping_earlier(out) as draft:
        write_table(draft, table)
    print(f"Wrote {out}.")


@app.command(sort_key=8)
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
        The network.
    weights
        Its checkpoint. By default the official one is downloaded.
    """
    from actdecode.store.compute import Compute
    from actdecode.store.publishing import keeping_earlier, require_writable
    from actdecode.store.typed import from_options
    from actdecode.video import Backbone, find_clips, write_features

    network, clips = from_options(Backbone, overrides, backbone=backbone, weights=weights), find_clips(folder)
    require_writable(out.parent)
    network.check(clips)
    with keeping_earlier(out) as draft:
        write_features(draft, found := network.extract(clips, Compute().runner()))
    print(f"Wrote {out}: {found}")


@app.command(sort_key=9)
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
    """
    from actdecode import video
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
    stimuli = (
        [clip for clip in join_stimuli(load_study(study))[1].clips() if clip.path.is_file()] if study else []
    )
    if summary := video.finetune(clips, out, from_options(video.Finetune, overrides, **options), stimuli):
        print(summary)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input exits with 2 and one message."""
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    try:
        command(*bound.args, **bound.kwargs)
    except KeyboardInterrupt:
        _stop("Interrupted. Finished work is kept: run the same command to go on.", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except MemoryError:
        _stop("Out of memory. Lower compute.workers, or use fewer voxels. Finished work is kept.")
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        _stop(
            f"{error}. {'Free some space' if full else 'Check the path and its permissions'}, and run again."
        )
    except ValueError as error:
        from actdecode.data import InputError

        if not isinstance(error, InputError):
            raise
        _stop(str(error))


def _stop(message: str, status: int = 2) -> None:
    print(f"actdecode: {message}", file=sys.stderr)
    sys.exit(status)


def _show(title: str, table: "pd.DataFrame", rows: int | None = None) -> None:
    text = table.to_string(index=False, max_rows=rows, float_format="{:.1%}".format, justify="right")
    print(f"{title} ({len(table):,} rows)" if rows and len(table) > rows else title, text, "", sep="\n")


def _report(results: "Results", folder: Path) -> None:
    from actdecode.report import write_report

    print(f"Report: {write_report(results, folder)}")
