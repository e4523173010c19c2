"""Decoding beside himalaya and scikit-learn, and permutations beside a loop."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from harness import Cost, Row, command, measure
from peers import himalaya, top1
from real import example
from sklearn.decomposition import PCA

from actdecode import Decoder, Runner, Simulation, evaluate, permutation_test
from actdecode.decode.preprocessing.pca import Components
from actdecode.evaluation.design import Design
from actdecode.store.runner import Task

RIDGE = Decoder(model="ridge")


def beside_himalaya(what: str, responses) -> tuple[Row, Cost]:
    found = {}
    evaluate(RIDGE, Simulation().simulate()[0])  # warms up on other data, since a repeat would reuse products
    ours = measure(lambda: found.update(ours=evaluate(RIDGE, responses).scores()["top1"].mean()))
    folds = Design.of(responses, "new-subject").folds
    theirs = measure(lambda: found.update(theirs=top1(himalaya, responses, folds)))
    note = "top-1 {ours:.1%} against {theirs:.1%}".format(**found)
    return Row(f"Tuned ridge, {what}", ours, "himalaya", theirs, note), theirs


def permutations(responses, count: int) -> Row:
    ours = measure(partial(permutation_test, RIDGE, responses, permutations=count))
    once = measure(partial(evaluate, RIDGE, responses), 2)
    loop = replace(once, seconds=once.seconds * count)
    return Row(
        f"{count:,} permutations of tuned ridge",
        ours,
        "a loop over `evaluate`",
        loop,
        f"The loop is one call times {count:,}.",
    )


def pca(voxels: int) -> Row:
    rng, subject = np.random.default_rng(0), np.arange(13 * 78) // 78
    values = rng.standard_normal((len(subject), voxels), np.float32)
    values += (
        rng.standard_normal((len(subject), 50), np.float32)
        @ rng.standard_normal((50, voxels), np.float32)
        / 4
    )

    def ours(held: int) -> dict:
        components, train = Components.fit(values[subject != held], subject[subject != held], 1000)
        return {"train": train, "test": components(values[subject == held])}

    def theirs(held: int, dtype=np.float32) -> dict:
        model = PCA(935)
        train = model.fit_transform(values[subject != held].astype(dtype, copy=False))
        return {"train": train, "test": model.transform(values[subject == held])}

    cost = measure(lambda: Runner().run("PCA", [Task(None, partial(ours, held)) for held in range(13)]))
    peer = measure(lambda: [theirs(held) for held in range(3)])
    mine, exact = ours(0), theirs(0, np.float64)
    sign = np.sign((mine["train"] * exact["train"]).sum(axis=0))
    error = max(np.linalg.norm(mine[p] * sign - exact[p]) / np.linalg.norm(exact[p]) for p in mine)
    note = f"Simulated. The peer is three folds times 13/3. Scores differ from its float64 by {error:.0e}, up to sign."
    return Row(
        f"PCA of 13 folds, {voxels:,} voxels",
        cost,
        "scikit-learn",
        replace(peer, seconds=peer.seconds * 13 / 3),
        note,
    )


def rows(quick: bool) -> Iterator[Row]:
    yield beside_himalaya("6 simulated subjects", Simulation(actions=20, shape=(10, 10, 10)).simulate()[0])[0]
    if not quick:
        with example() as (folder, plan):
            responses = plan.read()
            responses = responses[responses.label("role") == ""]
            row, himalaya = beside_himalaya("13 real subjects", responses)
            yield row
            options = [
                "evaluation.protocols=new-subject",
                "evaluation.permutations=0",
                "decoders.default.features=false",
                "evaluation.encoding=false",
                "evaluation.curves=[]",
            ]
            arguments = [part for option in options for part in ("--set", option)]
            runs = (command("run", folder, "--no-report", *arguments, cache=folder / cache) for cache in "ab")
            whole = min(runs, key=lambda cost: cost.seconds)
            yield Row(
                "`default`, 13 real subjects, whole process",
                whole,
                "himalaya",
                himalaya,
                "It trains on 120 videos, the peer on 78.",
            )
            yield permutations(responses, 1000)
    yield pca(4000 if quick else 43_949)
