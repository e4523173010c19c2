"""The commands that write, check and run a study."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from actdecode.cli.terminal import Overrides, show, tell

if TYPE_CHECKING:
    from actdecode.study import Results

UNBALANCED = (
    "Some actions are commoner than others. Chance is what a decoder's answers would score on shuffled labels, so a "
    "run reports a level within this range: the higher, the more the decoder favours the common actions."
)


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


def example(name: Literal["tarhan-konkle", "sherlock"], folder: Path, /) -> None:
    """Fetch a public data set, and write studies of it.

    Parameters
    ----------
    name
        The paper's action videos, or a film that 17 people watched and recalled.
    folder
        Where to put it.
    """
    from actdecode.datasets import sherlock, tarhan_konkle

    {"tarhan-konkle": tarhan_konkle, "sherlock": sherlock}[name].write_example(folder)
    print(f"The example is in {folder}. Next: actdecode run {folder / 'study.toml'}")


def init(path: Path, /, *, out: Path | None = None) -> None:
    """Write a commented study.toml for your data.

    Parameters
    ----------
    path
        BIDS or fMRIPrep; betas from GLMsingle, SPM, FEAT, BrainVoyager or MATLAB; images; or a table of them.
    out
        The file to write. By default, study.toml beside the data.
    """
    from actdecode.study.starting import init_study

    study, notes = init_study(path, out)
    print(f"Wrote {study}.", *(f"- {note}" for note in notes), f"Next: actdecode check {study}", sep="\n")


def check(study: Path, /, *, decoder: tuple[str, ...] = (), overrides: Overrides = ()) -> None:
    """Validate every input, and show what was joined to what, the folds and the chance levels.

    Parameters
    ----------
    study
        The study's TOML file, or the folder that holds its study.toml.
    decoder
        Check only this decoder. Repeatable.
    """
    import pandas as pd

    from actdecode.data.responses import LABELS
    from actdecode.study import load_study
    from actdecode.study.checking import Checked

    checked = Checked.of(load_study(study, overrides), decoder, fit_glms=False)
    plan, responses, folds = checked.plan, checked.responses, checked.folds()
    files = plan.stimuli.rows.set_index("stimulus")["file"]
    joined = responses.samples[[*LABELS, "onset"]].assign(
        file=responses.samples["stimulus"].map(files).fillna("")
    )
    joined["onset"] = joined["onset"].map("{:g}".format).replace("nan", "")
    joined[["source", "file"]] = joined[["source", "file"]].map(lambda name: Path(name).name)
    people = joined.groupby("subject", sort=False)
    subjects = people.agg(
        samples=("run", "size"),
        stimuli=("stimulus", "nunique"),
        actions=("action", "nunique"),
        runs=("run", "nunique"),
    )
    show("Responses, joined to their stimuli", joined.loc[:, (joined != "").any()], rows=12)
    spaces = {subject: str(space) if len(space) else "" for subject, space in responses.spaces.items()}
    show("Subjects", subjects.assign(space=pd.Series(spaces)).reset_index())
    show("Folds", folds)
    if folds["top-1 chance"].str.contains("to").any():
        print(UNBALANCED, end="\n\n")
    for analysis in plan.analyses:
        features = f", with features from {analysis.backbone.backbone}" if analysis.backbone else ""
        print(
            f"Decoder {analysis.name}: {', '.join(analysis.protocols)}, on {', '.join(analysis.regions)}{features}"
        )
    tell("Note", responses.notes)
    tell("Warning", checked.warnings())
    print(f"{study} is ready to run.")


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
        The study's TOML file, or the folder that holds its study.toml.
    out
        The folder for the results. By default, 'results' beside study.toml, or 'results-NAME' beside NAME.toml.
        Earlier results move to its subfolder 'earlier'.
    decoder
        Run only this decoder. Repeatable.
    no_report
        Write the tables only.
    """
    from actdecode.store.publishing import holding, require_no_inputs_among, require_writable
    from actdecode.study import load_study
    from actdecode.study.checking import Checked
    from actdecode.study.inputs import planned_inputs
    from actdecode.study.loading import find_study
    from actdecode.study.results import REPORT_FILES, RESULT_FILES
    from actdecode.study.running import run_checked

    study = find_study(study)
    settings = load_study(study, overrides)
    out = out or study.with_name("results" if study.stem == "study" else f"results-{study.stem}")
    require_writable(out)
    outputs = RESULT_FILES if no_report else RESULT_FILES + REPORT_FILES
    require_no_inputs_among(out, outputs, planned_inputs(settings))
    checked = Checked.of(settings, decoder)
    tell("Warning", checked.warnings())
    results = run_checked(checked)
    tell("Note", results.record.notes)
    print(results)
    tell("Limit", settings.about.limits)
    tell("Not run", (f"{experiment}. {needs}" for experiment, needs in settings.about.not_run.items()))
    with holding(out):  # so that no other run comes between these tables and their report
        results.save(out)
        print(f"Tables: {out}")
        if not no_report:
            _report(results, out)


def report(results: Path, /) -> None:
    """Build report.html and its figures again from saved results.

    Parameters
    ----------
    results
        The folder that 'run' wrote.
    """
    from actdecode.study import Results

    _report(Results.load(results), results if results.is_dir() else results.parent)


def _report(results: "Results", folder: Path) -> None:
    from actdecode.report import write_report

    print(f"Report: {write_report(results, folder)}")
