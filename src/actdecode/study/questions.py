"""What a study asks beyond its scores, settled and checked before anything is fitted."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from actdecode.data import Features, InputError, Responses
from actdecode.evaluation.curves import CURVES, CurveName
from actdecode.evaluation.design import Design
from actdecode.fmri.meshes import Mesh, read_meshes
from actdecode.inspection.encoding import Encoding
from actdecode.inspection.searchlight import Searchlight
from actdecode.study.plan import Plan


@dataclass(frozen=True, eq=False)
class Questions:
    """The meshes that a study names, its searchlight and encoding models, and the design of each of its curves."""

    meshes: dict[str, Mesh]
    searchlight: Searchlight | None
    encodings: list[Encoding]
    curves: dict[CurveName, Design]

    @classmethod
    def of(
        cls, plan: Plan, responses: Responses, designs: Mapping[str, Design], features: Features | None
    ) -> Self:
        """Refuse whatever could not run on these responses, which may have no values yet.

        `features` are those of the first decoder, whose curves are drawn. They too need no values.
        """
        asked = plan.study.evaluation
        meshes = read_meshes(asked.meshes, responses.space) if asked.meshes else {}
        searchlight = None
        if asked.searchlight:
            # It can neither reach new actions nor calibrate, so other protocols come first.
            design = min(designs.values(), key=lambda d: (d.meaning.zero_shot, d.meaning.calibrated))
            searchlight = Searchlight.of(design, asked.searchlight, meshes)

        def suitable(suits: Callable[[Design], bool], otherwise: str) -> list[Design]:
            """Return the study's designs that suit a question, or else that of the preset `otherwise`."""
            if found := [design for design in designs.values() if suits(design)]:
                return found
            preset = plan.design(responses, otherwise)
            if not suits(preset):
                raise InputError(
                    f"It needs a protocol like {otherwise!r}, which these responses do not allow."
                )
            return [preset]

        encodings = []
        if asked.encoding and plan.backbones:
            with _setting("encoding"):
                _check_regions(plan, responses)
                if asked.encoding is True:
                    chosen = suitable(_tests_new_videos, "new-video")
                else:
                    chosen = [designs.get(name) or plan.design(responses, name) for name in asked.encoding]
                encodings = [Encoding.of(design, plan.runner) for design in chosen]

        curves = {}
        for name in asked.curves:
            with _setting("curves"):
                curve = CURVES[name]
                curves[name] = min(suitable(curve.suits, curve.preset), key=lambda d: d.meaning.calibrated)
                curve.sizes(plan.experiment(plan.analyses[0].name, curves[name], responses, features))
        return cls(meshes, searchlight, encodings, curves)


def _tests_new_videos(design: Design) -> bool:
    return design.meaning.repeated_videos < 0.5 and not design.meaning.calibrated


def _check_regions(plan: Plan, responses: Responses) -> None:
    for region in plan.study.regions.values():
        for space in set(responses.spaces.values()):
            region.columns(space)


@contextmanager
def _setting(name: str) -> Iterator[None]:
    """Name the setting in any refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"evaluation.{name}: {error}") from error
