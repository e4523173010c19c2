"""Everything that can be checked before long work starts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from actdecode.data import Features, InputError, Responses, suggest
from actdecode.data.predictions import WHOLE
from actdecode.evaluation.loop import Experiment
from actdecode.evaluation.protocols import Protocol, make_folds
from actdecode.store.runner import Runner
from actdecode.study.features import check_features, load_features
from actdecode.study.loading import load_study
from actdecode.study.settings import Study
from actdecode.study.stimuli import StimulusTable
from actdecode.video import Backbone


@dataclass(frozen=True)
class Analysis:
    """A decoder's share of a study."""

    name: str
    backbone: Backbone | None
    protocols: tuple[Protocol, ...]
    regions: tuple[str, ...]
    controls: tuple[str, ...]
    permutations: int | None

    @classmethod
    def of(cls, study: Study, name: str, responses: Responses, stimuli: StimulusTable) -> Self:
        """Settle a decoder's own settings, the study's, and what the data allow."""
        entry, evaluation, backbone = study.decoders[name], study.evaluation, study.backbone(name)
        if backbone and backbone.needs_files and not stimuli.has_files and not entry.regresses:
            backbone = None
        return cls(
            name,
            backbone,
            entry.protocols or evaluation.protocols or _usual_protocols(study, responses),
            entry.regions or (WHOLE, *study.regions),
            evaluation.controls if entry.controls is None else entry.controls,
            evaluation.permutations if entry.permutations is None else entry.permutations,
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """A study whose files, labels and settings have been checked against each other.

    Attributes
    ----------
    responses
        Labelled, with their spaces and notes, but with no values yet.
    stimuli
        Those that have responses.
    """

    study: Study
    runner: Runner
    responses: Responses
    stimuli: StimulusTable
    analyses: list[Analysis]

    @classmethod
    def of(cls, study: Study | str | Path, decoders: Sequence[str] = ()) -> Self:
        """Check the inputs of some of a study's decoders, or of all."""
        study = study if isinstance(study, Study) else load_study(study)
        for name in decoders:
            if name not in study.decoders:
                raise InputError(f"The study has no decoder {name!r}. {suggest(name, study.decoders)}")
        runner, (responses, stimuli) = study.compute.runner(), join_stimuli(study)
        analyses = [
            Analysis.of(study, name, responses, stimuli) for name in dict.fromkeys(decoders or study.decoders)
        ]
        notes = [
            f"The stimuli have no files, so {analysis.name!r} runs without video features."
            for analysis in analyses
            if analysis.backbone is None and study.backbone(analysis.name)
        ]
        plan = cls(study, runner, replace(responses, notes=(*responses.notes, *notes)), stimuli, analyses)
        for backbone in plan.backbones:
            check_features(backbone, stimuli)
        return plan

    @property
    def backbones(self) -> list[Backbone]:
        """The networks that the analyses need, each once."""
        return list(dict.fromkeys(analysis.backbone for analysis in self.analyses if analysis.backbone))

    def read(self) -> Responses:
        """Read the responses, fitting GLMs if need be, and label them."""
        responses = self.study.responses.read(self.runner, self.stimuli.join)
        return replace(responses, notes=tuple(dict.fromkeys((*self.responses.notes, *responses.notes))))

    def experiment(
        self, name: str, protocol: Protocol, responses: Responses, features: Features | None
    ) -> Experiment:
        """Set up one decoder under one protocol. A refusal names the decoder."""
        decoder, evaluation = self.study.decoders[name].recipe, self.study.evaluation
        try:
            return Experiment.of(
                decoder, responses, features, protocol, evaluation.folds, evaluation.seed, self.runner
            )
        except InputError as error:
            raise InputError(f"Decoder {name!r}: {error}") from error

    def folds(self) -> pd.DataFrame:
        """Set up every experiment on the labels alone, and return each protocol's folds and chance levels."""
        for region in {region for analysis in self.analyses for region in analysis.regions} - {WHOLE}:
            for space in set(self.responses.spaces.values()):
                self.study.regions[region].columns(space)
        blank = [
            self.experiment(a.name, p, self.responses, self._blank(a))
            for a in self.analyses
            for p in a.protocols
        ]
        for analysis in self.analyses:  # only now that all else is right is a network worth loading
            entry = self.study.decoders[analysis.name]
            if analysis.backbone and (entry.regresses or entry.layers):
                features = load_features(analysis.backbone, self.stimuli, self.runner, preview=True)
                for protocol in analysis.protocols:
                    self.experiment(analysis.name, protocol, self.responses, features)
        rows = {
            experiment.protocol: {
                "folds": len(folds := experiment.folds),
                "training samples": round(np.mean([len(fold.train) for fold in folds])),
                "test samples": round(np.mean([len(fold.test) for fold in folds])),
                "actions": round(np.mean([len(fold.actions) for fold in folds])),
                "top-1 chance": np.mean([1 / len(fold.actions) for fold in folds]),
                "top-5 chance": np.mean([min(5 / len(fold.actions), 1) for fold in folds]),
            }
            for experiment in blank
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("protocol").reset_index()

    def _blank(self, analysis: Analysis) -> Features | None:
        """Return features that have nothing but the names that the decoder asks for."""
        if analysis.backbone is None:
            return None
        stimuli, layers = tuple(self.stimuli.rows["stimulus"]), self.study.decoders[analysis.name].layers
        return Features(stimuli, dict.fromkeys(layers or ("",), np.zeros((len(stimuli), 1))))


def join_stimuli(study: Study) -> tuple[Responses, StimulusTable]:
    """Return a study's responses, labelled but with no values, and the stimuli that they are to."""
    listed = study.responses.plan()
    table = StimulusTable.read(study.stimuli.table) if study.stimuli.table else StimulusTable.of(listed)
    responses = table.join(listed)
    responses.require_labels()
    return responses, table.used_by(listed, study.responses.stimulus_files())


def _usual_protocols(study: Study, responses: Responses) -> tuple[Protocol, ...]:
    with suppress(InputError):
        make_folds(responses, "new-video", study.evaluation.folds)
        return "new-subject", "new-video"
    return ("new-subject",)
