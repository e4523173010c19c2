"""What a study asks beyond its scores, settled and checked before anything is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from actdecode.data import Responses
from actdecode.evaluation.design import Design
from actdecode.fmri.meshes import Mesh, read_meshes
from actdecode.inspection.searchlight import Searchlight
from actdecode.study.plan import Plan


@dataclass(frozen=True, eq=False)
class Explanations:
    """The searchlight that a study asks for, ready to run, and the meshes that it names."""

    meshes: dict[str, Mesh]
    searchlight: Searchlight | None

    @classmethod
    def of(cls, plan: Plan, responses: Responses, designs: Mapping[str, Design]) -> Self:
        """Refuse whatever could not run on these responses, which may have no values yet."""
        asked = plan.study.evaluation
        meshes = read_meshes(asked.meshes, responses.space) if asked.meshes else {}
        searchlight = None
        if asked.searchlight:
            # It can neither reach new actions nor calibrate, so other protocols come first.
            design = min(designs.values(), key=lambda d: (d.meaning.zero_shot, d.meaning.calibrated))
            searchlight = Searchlight.of(design, asked.searchlight, meshes)
        return cls(meshes, searchlight)
