"""The importance map's share of a run, and the encoding models beside himalaya's, on the real example."""

from collections.abc import Iterator

import numpy as np
from harness import Row, measure
from planted import himalaya_correlations
from real import example
from threadpoolctl import threadpool_limits

from actdecode import Decoder, Folds, Runner, encode, load_data
from actdecode.evaluation.design import Design
from actdecode.evaluation.evaluating import predict
from actdecode.evaluation.loop import Experiment
from actdecode.fmri import write_image
from actdecode.inspection.importance import importance_of


def rows(quick: bool) -> Iterator[Row]:
    with example() as (folder, _):
        responses, features = load_data(folder)
        responses = responses[np.isin(responses.label("subject"), responses.subjects[: 3 if quick else None])]
        design, found = Design.of(responses, "new-subject"), []
        experiment = Experiment.of(Decoder(), responses, features, design)
        decoding = measure(lambda: found.append(predict(experiment, "Decoding", 0)))

        def write_map() -> None:
            own = importance_of(found[0], design, responses)
            write_image(folder / "importance", np.vstack([own.overall, own.patterns]), own.space)

        mapping = measure(write_map, 3)
    share = f"{mapping.seconds / decoding.seconds:.1%} of the time that this one protocol takes to decode."
    yield Row(
        "Importance maps of the real example under new-subject, computed and written", mapping, note=share
    )

    folds, maps = Design.of(responses, "new-video", Folds()).folds, []
    with threadpool_limits(1):
        ours = measure(
            lambda: maps.append(encode(responses, features, runner=Runner(workers=1)).correlations)
        )
        theirs = measure(lambda: maps.append(himalaya_correlations(responses, features, folds)))
    work = f"Encoding the real example: {len(features.layers)} layers, {len(folds)} folds, one thread"
    gaps = np.abs(maps[0] - maps[1])
    close = np.mean(gaps[np.isfinite(gaps)] < 1e-3)
    note = f"{close:.2%} of the correlations agree to 0.001. The largest gap is {np.nanmax(gaps):.3f}."
    yield Row(work, ours, "himalaya KernelRidgeCV", theirs, note)
