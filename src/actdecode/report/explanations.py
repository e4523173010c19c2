"""The words and tables that go with the maps, the encoding models and the learning curves."""

from collections.abc import Iterator

import pandas as pd

from actdecode.data.findings import WHOLE
from actdecode.inspection.encoding import INNER_FOLDS
from actdecode.report.figures.anatomy import has_anatomy
from actdecode.report.figures.brain import best_actions, can_draw
from actdecode.report.figures.explaining import MOST_REGIONS, SIZES, layer_names
from actdecode.report.wording import in_words, percent, span
from actdecode.study.results import Results

__all__ = [
    "MOST_REGIONS",
    "best_actions",
    "best_layers",
    "curve_rows",
    "describe",
    "drawn_maps",
    "has_anatomy",
    "importance_maps",
]

CURVE_METHODS = {
    "subjects": "For a learning curve, the folds of {protocol} were trained on {sizes} subjects. These were drawn at "
    "random, and differed between test subjects.",
    "calibration": "For a learning curve under {protocol}, each test subject was calibrated on {sizes} videos. Each "
    "random draw held the smaller ones, and the training set stayed the same.",
}


def drawn_maps(results: Results) -> list[str]:
    """Return the names of the group's maps that can be drawn."""
    return [name for name in results.maps if results.space and can_draw(results, name)]


def importance_maps(results: Results) -> list[str]:
    """Return the names of the importance maps: the group's, or else each subject's."""
    return [name for name in results.maps if name.startswith("importance")]


def best_layers(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each region's best layer as text, from one protocol's rows of the encoding table."""
    best = rows.assign(layer=layer_names(rows)).loc[rows.groupby("roi", sort=False)["r"].idxmax()]
    text = best[["r", "low", "high", "ceiling"]].map(lambda value: "" if pd.isna(value) else f"{value:.2f}")
    columns = {"Region": best["roi"], "Voxels": best["voxels"].map("{:,}".format), "Layer": best["layer"]}
    columns |= {"r": text["r"], "95% interval": (text["low"] + " to " + text["high"]).replace(" to ", "")}
    return pd.DataFrame(
        columns | {"Ceiling": text["ceiling"], "Of the ceiling": best["normalised"].map(percent)}
    )


def curve_rows(results: Results) -> pd.DataFrame:
    """Return the points of the learning curves as text."""
    points = results.curves
    columns = {"Curve": points["curve"].map(SIZES), "Number": points["size"]}
    intervals = list(map(span, points["low"], points["high"]))
    return pd.DataFrame(columns | {"Top-1": points["top1"].map(percent), "95% interval": intervals})


def describe(results: Results) -> Iterator[str]:
    """Yield the sentences of the methods."""
    yield from _maps(results)
    if not results.encoding.empty:
        yield from _encoding(results)
    if not results.curves.empty:
        yield from _curves(results)


def _curves(results: Results) -> Iterator[str]:
    for (curve, protocol), rows in results.curves.groupby(["curve", "protocol"], sort=False):
        sizes = in_words(rows["size"].astype(str).tolist())
        yield CURVE_METHODS[curve].format(protocol=protocol, sizes=sizes)


def _encoding(results: Results) -> Iterator[str]:
    table = results.encoding
    yield (
        f"Encoding models predicted each voxel from each layer of {in_words(table['backbone'].unique().tolist())} by "
        f"ridge regression, on the folds of {in_words(table['protocol'].unique().tolist())}. They were fitted to each "
        f"training video's mean scaled response, with each voxel's penalty chosen on {INNER_FOLDS} groups of those "
        "videos. A region's score is the correlation of predicted with held-out responses over its voxels and videos, "
        "each voxel centred within its fold, as a mean over subjects."
    )
    if regions := [
        f"{name} ({results.record.regions[name]})" for name in table["roi"].unique() if name != WHOLE
    ]:
        yield f"They were summarised in {in_words(regions)}."
    if table["ceiling"].notna().any():
        yield (
            "The noise ceiling is the square root of the share of the held-out variance that replicated: the "
            "covariance with other subjects' responses to the same videos or, for a subject who was trained on, with "
            "their other runs."
        )


def _maps(results: Results) -> Iterator[str]:
    asked = results.record.settings["evaluation"]
    for name in importance_maps(results)[:1]:
        decoder, protocol, _ = results.maps[name].source
        yield (
            f"Importance maps are the activation patterns (Haufe et al. 2014) of the decoder “{decoder}” under "
            f"{protocol}: the covariance, between actions, of each scaled voxel with the held-out score for each "
            "action. The overall map is their root mean square."
        )
    if "searchlight" in results.maps:
        along = " (on surfaces, along the mesh's edges)" if results.meshes else ""
        yield (
            f"A searchlight (Kriegeskorte et al. 2006) ran a nearest-centroid classifier within "
            f"{asked['searchlight']:g} mm of each voxel{along}, on the folds of "
            f"{results.maps['searchlight'].labels[0]}. Test responses set their own scaling where they were many and "
            "varied, and otherwise took that of the training data."
        )
    if "searchlight_p" in results.maps:
        yield (
            f"It was refitted on {results.maps['searchlight_p'].source[0]}. Each voxel's accuracy above chance was "
            "compared with the highest of any voxel under each, which controls the family-wise error (Westfall & "
            "Young 1993)."
        )
