"""Everything that can be refused before a decoder is fitted. `check` and `run` both go through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import Features, Responses
from actdecode.data.findings import WHOLE
from actdecode.data.metrics import TOP1, TOP5
from actdecode.evaluation.design import Design
from actdecode.fmri.bids import Bids
from actdecode.study.features import load_features
from actdecode.study.plan import Analysis, Plan
from actdecode.study.questions import Questions
from actdecode.study.settings import Study

NO_ENCODING = (
    "There will be no encoding models, because no decoder of this run has features. Name a backbone under "
    "[features], and give each stimulus a 'file'."
)


@dataclass(frozen=True, eq=False)
class Checked:
    """A study that is ready to run: its plan, its responses, each protocol's design, and what else it asks."""

    plan: Plan
    responses: Responses
    designs: dict[str, Design]
    questions: Questions

    @classmethod
    def of(cls, study: Study | str | Path, decoders: Sequence[str] = (), fit_glms: bool = True) -> Self:
        """Check the labels, then read the responses and check them too.

        Without `fit_glms`, BIDS data are checked from their headers and events alone, and have no values.
        """
        plan = Plan.of(study, decoders)
        designs = plan.designs(plan.responses)
        _check_analyses(plan, plan.responses, designs)
        blank = _blank_features(plan, plan.analyses[0])
        questions = Questions.of(plan, plan.responses, designs, blank)
        for analysis in plan.analyses:  # only now that all else is right is a network worth loading
            entry = plan.study.decoders[analysis.name]
            if analysis.backbone and (entry.regresses or entry.layers):
                features = load_features(analysis.backbone, plan.stimuli, plan.runner, preview=True)
                for name in analysis.protocols:
                    plan.experiment(analysis.name, designs[name], plan.responses, features)
        if isinstance(plan.study.responses, Bids) and not fit_glms:
            return cls(plan, plan.responses, designs, questions)

        responses = plan.read()  # this may drop samples and voxels, and shows any copies
        designs = plan.designs(responses)
        _check_analyses(plan, responses, designs)
        return cls(plan, responses, designs, Questions.of(plan, responses, designs, blank))

    def folds(self) -> pd.DataFrame:
        """Return each protocol's numbers of folds and samples, and its chance levels as text."""
        rows = [
            {
                "protocol": name,
                "folds": len(design.folds),
                "training samples": round(np.mean([len(fold.train) for fold in design.folds])),
                "test samples": round(np.mean([len(fold.test) for fold in design.folds])),
                "actions": round(np.mean([len(fold.actions) for fold in design.folds])),
                "top-1 chance": _between(*design.chance(TOP1)),
                "top-5 chance": _between(*design.chance(TOP5)),
            }
            for name, design in self.designs.items()
        ]
        return pd.DataFrame(rows)

    def warnings(self) -> list[str]:
        """Say which protocols can give no verdict on the responses, and what else will be left out, and why."""
        featureless = self.plan.study.evaluation.encoding and not self.plan.backbones
        return [NO_ENCODING] * bool(featureless) + [
            f"Under {name!r} the verdict will be '{'confounded' if design.confound else 'not tested'}'. "
            f"{design.confound or design.obstacle}"
            for name, design in self.designs.items()
            if design.confound or design.obstacle
        ]


def _check_analyses(plan: Plan, responses: Responses, designs: Mapping[str, Design]) -> None:
    spaces = set(responses.spaces.values())
    matching = any("size-matched" in a.controls and a.regions != (WHOLE,) for a in plan.analyses)
    for name, region in plan.study.regions.items():
        if matching or any(name in analysis.regions for analysis in plan.analyses):
            for space in spaces:
                region.columns(space)
    for analysis in plan.analyses:
        for name in analysis.protocols:
            plan.experiment(analysis.name, designs[name], responses, _blank_features(plan, analysis))


def _blank_features(plan: Plan, analysis: Analysis) -> Features | None:
    """Return features that have nothing but the names that the decoder asks for."""
    if analysis.backbone is None:
        return None
    stimuli, layers = tuple(plan.stimuli.rows["stimulus"]), plan.study.decoders[analysis.name].layers
    return Features(stimuli, dict.fromkeys(layers or ("",), np.zeros((len(stimuli), 1))))


def _between(low: float, high: float) -> str:
    return f"{high:.1%}" if f"{low:.1%}" == f"{high:.1%}" else f"{low:.1%} to {high:.1%}"
