"""A whole simulated study on disk: rendered videos, and subjects whose responses follow their real features."""

from functools import partial
from pathlib import Path

import pandas as pd

from actdecode.datasets.movies import ACTIONS, render_movie
from actdecode.datasets.simulation import Simulation
from actdecode.fmri import write_image
from actdecode.store.atomic import write_text
from actdecode.store.compute import Compute
from actdecode.store.digest import digest
from actdecode.store.publishing import publish
from actdecode.store.tables import write_table
from actdecode.video import Backbone, Clip

BRAINS = Simulation(subjects=8, shape=(8, 9, 8), action_signal=0.2, video_signal=0.2, feature_signal=0.35)
SCORED, CALIBRATION, SETS = 10, 6, 2

STUDY = """\
# A simulated study. To try a change: actdecode run study.toml --set KEY=VALUE

[about]
title = "Ten movements, decoded from eight simulated subjects"
simulated = true
limits = ["The videos are rendered and the brains are simulated, so these scores say nothing of real ones."]

[responses]
table = "responses.tsv"

[stimuli]
table = "stimuli.tsv"

[features]
backbone = "motion-energy"

[evaluation]
protocols = ["new-subject", "new-video", "calibrated"]
searchlight = 6

# The decoder 'default' always runs. Refitting it 199 times would take minutes, so it gets the quick p-value.
[decoders.default]
permutations = 0

[decoders.ridge]
model = "ridge"
protocols = ["new-subject", "new-video"]

# The paper's baseline: from the brain to the video's features, and from those to the action.
[decoders.feature-ridge]
model = { kind = "ridge", alpha = 0.2 }
target = "features"
scaling = "none"
permutations = 0
"""


def write_demo(folder: str | Path) -> Path:
    """Write the study's files, unless they are there already, and return its `study.toml`."""
    folder = Path(folder)
    publish(folder, "demo", digest(BRAINS, STUDY), partial(write_simulated, BRAINS, STUDY))
    return folder / "study.toml"


def write_simulated(
    brains: Simulation, study: str, folder: str | Path, backbone: Backbone | None = None
) -> None:
    """Render the videos, simulate the responses to a backbone's features of them, and write it all."""
    folder = Path(folder)
    rows = [
        (
            f"{action} {k}",
            action,
            f"videos/{action.replace(' ', '-')}-{k}.mp4",
            str(k),
            "" if n < SCORED else "calibration",
        )
        for k in range(1, SETS + 1)
        for n, action in enumerate(ACTIONS[: SCORED + CALIBRATION])
    ]
    stimuli = pd.DataFrame(rows, columns=["stimulus", "action", "file", "set", "role"])
    clips = []
    for seed, (name, action, file, *_) in enumerate(rows):
        render_movie(folder / file, action, seed)
        clips.append(Clip(name, folder / file))
    features = (backbone or Backbone(backbone="motion-energy")).extract(clips, Compute().runner())
    responses = brains.respond(stimuli, list(features.layers.values())[-1])

    tables = []
    for person in map(responses.subject, responses.subjects):
        (image,) = write_image(folder / "betas" / person.subjects[0], person.values, person.space)
        tables.append(
            person.samples[["subject", "stimulus"]].assign(
                file=f"betas/{image.name}", index=range(len(person))
            )
        )
    write_table(folder / "responses.tsv", pd.concat(tables))
    write_table(folder / "stimuli.tsv", stimuli)
    write_text(folder / "study.toml", study)
