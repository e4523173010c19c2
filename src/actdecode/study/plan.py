"""What a study will do, settled from its settings, its labels and its files' headers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from actdecode.data import Features, InputError, Responses, suggest
from actdecode.data.findings import WHOLE
from actdecode.evaluation.design import Design
from actdecode.evaluation.labels import choose_label, for_label
from actdecode.evaluation.loop import Experiment
from actdecode.store.runner import Runner
from actdecode.study.features import check_features
from actdecode.study.loading import load_study
from actdecode.study.sampling import source_of
from actdecode.study.settings import Study
from actdecode.study.stimuli import StimulusTable
from actdecode.video.clips import twins
from actdecode.video.joined import Network, each_backbone


@dataclass(frozen=True)
class Analysis:
    """A decoder's share of a study."""

    name: str
    backbone: Network | None
    protocols: tuple[str, ...]
    regions: tuple[str, ...]
    controls: tuple[str, ...]
    permutations: int | None

    @classmethod
    def of(cls, study: Study, name: str, responses: Responses, stimuli: StimulusTable) -> Self:
        """Settle a decoder's own settings, the study's, and what the data allow."""
        entry, evaluation, backbone = study.decoders[name], study.evaluation, study.backbone(name)
        if backbone and not (stimuli.has_files or entry.regresses) and _needs_only_files(backbone):
            backbone = None
        named = entry.protocols or evaluation.protocols or tuple(study.protocols)
        return cls(
            name,
            backbone,
            named or _usual_protocols(study, responses),
            entry.regions or (WHOLE, *study.regions),
            evaluation.controls if entry.controls is None else entry.controls,
            evaluation.permutations if entry.permutations is None else entry.permutations,
        )

    @property
    def main_region(self) -> str:
        """The region in which learning curves are drawn."""
        return WHOLE if WHOLE in self.regions else self.regions[0]


@dataclass(frozen=True, eq=False)
class Plan:
    """A study whose files, labels and settings have been checked against each other.

    Attributes
    ----------
    responses
        Labelled, with their spaces and notes, but with no values yet. Their ``action`` is the column to decode.
    stimuli
        Those that have responses.
    table
        All the stimuli, as the study lists them.
    """

    study: Study
    runner: Runner
    responses: Responses
    stimuli: StimulusTable
    table: StimulusTable
    analyses: list[Analysis]

    @classmethod
    def of(cls, study: Study | str | Path, decoders: Sequence[str] = ()) -> Self:
        """Check the inputs of some of a study's decoders, or of all."""
        study = study if isinstance(study, Study) else load_study(study)
        for name in decoders:
            if name not in study.decoders:
                raise InputError(f"The study has no decoder {name!r}. {suggest(name, study.decoders)}")
        runner, (responses, stimuli, table) = study.compute.runner(), _join(study)
        analyses = [
            Analysis.of(study, name, responses, stimuli) for name in dict.fromkeys(decoders or study.decoders)
        ]
        notes = [
            f"The stimuli have no files, so {analysis.name!r} runs without video features."
            for analysis in analyses
            if analysis.backbone is None and study.backbone(analysis.name)
        ]
        responses = replace(responses, notes=(*responses.notes, *notes))
        plan = cls(study, runner, responses, stimuli, table, analyses)
        for backbone in plan.backbones:
            check_features(backbone, stimuli)
        return plan

    @property
    def backbones(self) -> list[Network]:
        """The networks that the analyses need, each once."""
        return list(dict.fromkeys(analysis.backbone for analysis in self.analyses if analysis.backbone))

    @cached_property
    def twins(self) -> list[tuple[str, str]]:
        """The pairs of stimuli that share footage."""
        return twins(self.stimuli.clips())

    def read(self) -> Responses:
        """Read the responses, fitting GLMs if need be, and label them."""
        responses = source_of(self.study).read(self.runner, self.table.join)
        responses = choose_label(responses, self.study.stimuli.action_column)
        return replace(responses, notes=tuple(dict.fromkeys((*self.responses.notes, *responses.notes))))

    def designs(self, responses: Responses) -> dict[str, Design]:
        """Split the study's responses, with or without their values, under each protocol that is to run."""
        names = dict.fromkeys(name for analysis in self.analyses for name in analysis.protocols)
        return {name: self.design(responses, name) for name in names}

    def design(self, responses: Responses, name: str) -> Design:
        """Split the study's responses under one of its own protocols, or a preset."""
        study = self.study
        protocol = for_label(study.protocols.get(name, name), responses, study.stimuli.action_column)
        return Design.of(responses, protocol, study.evaluation.folds, name, self.twins)

    def experiment(
        self, name: str, design: Design, responses: Responses, features: Features | None
    ) -> Experiment:
        """Set up one decoder under one protocol. A refusal names the decoder."""
        decoder, seed = self.study.decoders[name].recipe, self.study.evaluation.seed
        try:
            return Experiment.of(decoder, responses, features, design, seed, self.runner)
        except InputError as error:
            raise InputError(f"Decoder {name!r}: {error}") from error


def join_stimuli(study: Study) -> tuple[Responses, StimulusTable]:
    """Return a study's responses, labelled but with no values, and the stimuli that they are to."""
    return _join(study)[:2]


def _join(study: Study) -> tuple[Responses, StimulusTable, StimulusTable]:
    listed, label = source_of(study).plan(), study.stimuli.action_column
    path = study.stimuli.table
    table = StimulusTable.read(path, label) if path else StimulusTable.of(listed, label)
    responses = choose_label(table.join(listed), label)
    responses.require_labels()
    return responses, table.used_by(listed, study.responses.stimulus_files()).labelled_as(responses), table


def _needs_only_files(network: Network) -> bool:
    return all(backbone.needs_files for backbone in each_backbone(network))


def _usual_protocols(study: Study, responses: Responses) -> tuple[str, ...]:
    """Return `new-subject` and `new-video` as far as the data allow them, and else `within-subject`."""

    def allowed(name: str) -> bool:
        with suppress(InputError):
            return not Design.of(responses, name, study.evaluation.folds).folds[0].zero_shot
        return False

    if len(responses.subjects) == 1:
        return ("within-subject",)
    if responses.shares_space and (across := tuple(filter(allowed, ("new-subject", "new-video")))):
        return across
    return ("within-subject",) if allowed("within-subject") else ("new-subject",)
