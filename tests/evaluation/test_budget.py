import tracemalloc

import numpy as np
import pytest

from actdecode import Decoder, InputError, Simulation
from actdecode.evaluation.answers import answer_siblings
from actdecode.evaluation.design import Design
from actdecode.evaluation.loop import Experiment

WIDE = Simulation(subjects=4, actions=20, shape=(20, 20, 15))
TALL = Simulation(subjects=8, actions=60, shape=(5, 5, 5))
DECODERS = {
    "default": Decoder(),
    "selected": Decoder(select=True),
    "ridge": Decoder(model="ridge"),
    "knn": Decoder(model="knn"),
    "components": Decoder(model="knn", components=100),
}


def experiment_of(decoder, responses, features, protocol):
    return Experiment.of(decoder, responses, features, Design.of(responses, protocol))


@pytest.mark.parametrize("brains", [WIDE, TALL], ids=["wide", "tall"])
@pytest.mark.parametrize(
    ("name", "protocol"), [*((name, "new-subject") for name in DECODERS), ("default", "calibrated")]
)
def test_the_estimate_is_near_the_measured_peak(brains, name, protocol):
    experiment = experiment_of(DECODERS[name], brains.simulate()[0], None, protocol)
    answer_siblings(experiment.job, experiment.design.siblings[0])  # so that imports are not counted
    tracemalloc.start()
    answer_siblings(experiment.job, experiment.design.siblings[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.9 < experiment.memory / peak < (8 if name == "selected" else 3)  # how many will pass is unknown


def test_ridge_on_many_samples_needs_much_memory_only_with_many_voxels(monkeypatch):
    responses = Simulation(subjects=100, actions=40, shape=(3, 3, 3)).simulate()[0]
    monkeypatch.setattr("actdecode.store.memory.available_memory", lambda: 2**30)
    assert experiment_of(Decoder(model="ridge"), responses, None, "new-subject").memory < 2**28
    wide = responses.voxels(np.arange(5400) % 27)
    with pytest.raises(InputError, match=r"needs about 6\.\d GB of memory, but 1\.0 GB is free"):
        experiment_of(Decoder(model="ridge"), wide, None, "new-subject")
