"""What to tell a user whose folder holds no responses that can be read."""

from contextlib import suppress
from pathlib import Path

from actdecode.data import InputError
from actdecode.fmri.betas import matfiles
from actdecode.fmri.betas.draft import IMAGES, is_mask
from actdecode.fmri.betas.search import files_under


def why_not(path: Path) -> str:
    """Say what a folder lacks, as exactly as its files allow."""
    events = files_under(path, ["*events.tsv"])
    data = [file for file in files_under(path, [*IMAGES, "*.mat"]) if not is_mask(file)]
    if events and not data:
        run = events[0].name.replace("events.tsv", "bold.nii.gz")
        return (
            f"{path} has {len(events)} events files but no BOLD images, such as {run}. Download the runs, or "
            "name fMRIPrep's output folder."
        )
    for file in files_under(path, ["*.mat"]):
        with suppress(InputError):
            variables = matfiles.read_variables(file)
            matrices = [n for n, value in variables.items() if matfiles.is_numeric(value) and value.ndim > 1]
            if matrices:
                name = matrices[0]
                return (
                    f"{file} has the matrix {name!r}, but no names that fit it. If it holds betas, list their "
                    f'names in conditions.txt, and write under [responses]: matlab = "{path.as_posix()}", '
                    f'matrices = [{{betas = "{name}"}}] and conditions = "conditions.txt".'
                )
    return (
        f"{path} holds no responses that actdecode knows. It looked for a table with the columns 'subject' "
        "and 'file'; a BIDS or fMRIPrep folder; GLMsingle's type B, C or D model; SPM.mat; a .feat folder; a "
        "BrainVoyager .glm; a MATLAB matrix with condition names; and betas in NIfTI, CIFTI, GIFTI, AFNI, MGZ "
        "or .npy files. BOLD runs need their events beside them, in files that end in events.tsv."
    )
