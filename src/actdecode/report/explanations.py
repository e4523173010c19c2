"""The words and tables that go with the maps, the encoding models and the learning curves."""

from collections.abc import Iterator

from actdecode.report.figures.anatomy import has_anatomy
from actdecode.report.figures.brain import best_actions, can_draw
from actdecode.study.results import Results

__all__ = ["best_actions", "describe", "drawn_maps", "has_anatomy", "importance_maps"]


def drawn_maps(results: Results) -> list[str]:
    """Return the names of the group's maps that can be drawn."""
    return [name for name in results.maps if results.space and can_draw(results, name)]


def importance_maps(results: Results) -> list[str]:
    """Return the names of the importance maps: the group's, or else each subject's."""
    return [name for name in results.maps if name.startswith("importance")]


def describe(results: Results) -> Iterator[str]:
    """Yield the sentences of the methods."""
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
