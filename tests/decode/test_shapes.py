"""Whatever `Decoder.check` lets through can be fitted, calibrated and asked."""

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from actdecode import MLP, Decoder, Features, InputError, Responses

DECODERS = [
    Decoder(),
    Decoder(select=True),
    Decoder(align="shared"),
    Decoder(model="ridge"),
    Decoder(model="ridge", target="features", components=5, scaling="none"),
    Decoder(model="knn", components=3),
    Decoder(model=MLP((4, 4), epochs=1), mixup=True),
    Decoder(model=MLP((4, 4), epochs=1, multitask=True), target="features"),
    Decoder(model=LinearSVC()),
]


def draw(rng):
    subjects, actions, videos, runs = (rng.choice(n) for n in ([1, 2, 3, 20], [2, 3, 9], [1, 2], [1, 2, 3]))
    subject, action, video, run = np.indices((subjects, actions, videos, runs)).reshape(4, -1)
    video = video + videos * subject * (rng.random() < 0.2)  # disjoint videos
    values = rng.normal(size=(len(subject), rng.choice([1, 2, 30, 200])))
    values[:, rng.random(values.shape[1]) < rng.choice([0, 0, 0.5, 1])] = 7
    cells = np.where((action == 0) & (rng.random() < 0.2), "0;1", action.astype(str))
    role = np.where(action >= rng.choice([1, 2, 9, 9, 9]), "calibration", "")
    labels = {"subject": subject, "stimulus": 100 * video + action, "action": cells, "run": run, "role": role}
    responses = Responses.of(values, **labels)
    names = tuple(np.unique(responses.label("stimulus")).tolist())
    features = Features(names, {name: rng.normal(size=(len(names), 3)).astype("f4") for name in "ab"})
    keep = rng.random(len(responses)) < rng.choice([0.5, 1])
    keep[0] = True
    return responses[keep], features


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(90))
def test_what_passes_the_check_fits_and_answers(seed):
    responses, features = draw(np.random.default_rng(seed))
    decoder = DECODERS[seed % len(DECODERS)]
    try:
        decoder.check(responses.samples, True)
    except InputError:
        with pytest.raises(InputError):
            decoder.fit(responses, features)
        return
    fitted, person = decoder.fit(responses, features), responses.subject(responses.subjects[0])
    fits = [] if decoder.align == "shared" else [fitted]
    if person.samples["stimulus"].nunique() >= 4:
        fits.append(fitted.calibrate(person))
    for fit in fits:
        for videos in ("same", "new"):
            answers = fit.decode(person.assign(stimulus="", action=""), fit.actions, videos, features)
            np.testing.assert_allclose(np.exp([answers.log_probabilities, answers.strict]).sum(axis=2), 1)
            assert answers.match is None or np.isfinite(answers.match).all()


@pytest.mark.parametrize("model", ["templates", "ridge", LinearSVC()], ids=str)
def test_a_sample_with_several_actions_trains_each(model):
    rng, cells = np.random.default_rng(0), np.tile(["walk;talk", "talk; eat", "eat;walk", "sit"], 6)
    patterns = dict(zip(("eat", "sit", "talk", "walk"), rng.normal(size=(4, 80)), strict=True))
    values = [sum(pattern for name, pattern in patterns.items() if name in cell) for cell in cells]
    responses = Responses.of(values + rng.normal(size=(24, 80)), action=cells, run=np.arange(24) // 4)
    found = Decoder(model=model).fit(responses).predict(np.array(values[:4]), videos="same")
    assert list(found) == list(patterns)
    assert set(found.iloc[0].nlargest(2).index) == {"walk", "talk"}
