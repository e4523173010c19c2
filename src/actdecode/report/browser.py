"""The data behind the page's browser of predictions."""

import base64
import io
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from actdecode.data import Array, Predictions
from actdecode.data.metrics import membership
from actdecode.report.choosing import leading, main_experiments, names_actions, summary_of
from actdecode.report.wording import title_of
from actdecode.study.results import Results

MOST_ROWS = 40_000
"""About 2 MB. The first experiment is always there, whatever its size."""


def data_address(content: bytes, kind: str) -> str:
    """Return an address that holds a file, so that the page needs no other."""
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def browser_data(results: Results) -> dict[str, Any] | None:
    """Return the main experiments' answers, or None if none ranks actions."""
    ranked = [p for p in dict.fromkeys(leading(results) + main_experiments(results)) if names_actions(p)]
    if not ranked:
        return None
    totals = np.cumsum([len(found.samples) for found in ranked])
    kept = ranked[: max(1, int((totals <= MOST_ROWS).sum()))]
    labels = pd.concat([found.samples for found in kept])
    names = {column: pd.Index(labels[column].unique()) for column in ("subject", "stimulus", "run")}
    actions = pd.Index(sorted({action for found in kept for action in found.actions}))
    return {column: index.tolist() for column, index in names.items()} | {
        "pictures": [
            _picture(results.thumbnails[name]) if name in results.thumbnails else ""
            for name in names["stimulus"]
        ],
        "actions": actions.tolist(),
        "experiments": [
            _answers(found, names, actions)
            | {
                "name": f"{found.protocol}: {title_of(found)}",
                "verdict": summary_of(results, found)["verdict"],
            }
            for found in kept
        ],
        "omitted": len(ranked) - len(kept),
    }


def _answers(found: Predictions, names: dict[str, pd.Index], actions: pd.Index) -> dict[str, Any]:
    """Return columns of whole numbers: labels as places in their lists, and fractions in thousandths.

    A sample's ``label`` is a place in ``labels``, which lists the actions that each label names.
    """
    named = found.outcomes["top1"].notna().to_numpy()
    outcomes, logs = found.outcomes[named], found.log_probabilities[named]
    best = np.argsort(-logs, axis=1, kind="stable")[:, :5]
    label, labels = pd.factorize(outcomes["action"])
    places = actions.get_indexer(pd.Index(found.actions))
    columns = {column: index.get_indexer(outcomes[column]) for column, index in names.items()} | {
        "label": label,
        "rank": outcomes["rank"].to_numpy(),
        "credit": np.ceil(1000 * outcomes["top1"].to_numpy()),
        "best": places[best],
        "probability": np.nan_to_num(1000 * np.exp(np.take_along_axis(logs, best, 1)), nan=-1),
    }
    return {"labels": [places[shown].tolist() for shown in membership(labels, found.actions)]} | {
        column: np.round(values).astype(int).tolist() for column, values in columns.items()
    }


def _picture(pixels: Array) -> str:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "jpeg", quality=80)
    return data_address(buffer.getvalue(), "image/jpeg")
