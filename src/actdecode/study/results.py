"""All that a run found, in one object and one file."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
import tomli_w
from pydantic import BaseModel

from actdecode.data import Array, Arrays, InputError, Predictions, Space, suggest
from actdecode.data.arrays import unnest
from actdecode.data.codec import encode, storable
from actdecode.fmri import write_image
from actdecode.fmri.meshes import Mesh
from actdecode.store import format1
from actdecode.store.archive import read_archive, write_archive
from actdecode.store.atomic import write_text
from actdecode.store.digest import digest
from actdecode.store.progress import console
from actdecode.store.publishing import publish
from actdecode.store.tables import write_table
from actdecode.study.format1 import predictions as format1_predictions
from actdecode.study.tables import Name, comparison_table, headline, prediction_table, summary_table

VERSION = 2
FILE = "results.h5"
TABLES = ("scores", "summary", "predictions", "comparisons", "subjects", "cutoff-curve", "encoding", "curves")
MAPS = ("importance", "reliability", "patterns", "searchlight", "searchlight_p", "encoding", "ceiling")
RESULT_FILES = (
    FILE,
    "settings.toml",
    *(f"{name}.tsv" for name in TABLES),
    *(f"maps/{name}.*" for name in MAPS),
)
"""Globs for the files that `Results.save` may write, so that an input in their way is refused before a run."""
REPORT_FILES = ("report.html", "actions.tsv", "confusion.tsv", "calibration.tsv")
"""The same for the report."""


@storable
@dataclass(frozen=True, eq=False)
class Map:
    """(labels, voxels) values to show on the brain.

    `space` is where they lie, if that is not the results' own. `source` is what made them: an experiment's
    `Predictions.name`, or a test in words.
    """

    labels: tuple[str, ...]
    values: Array
    space: Space | None = None
    source: tuple[str, ...] = ()


@storable
class Record(BaseModel):
    """What ran, on what."""

    settings: dict[str, Any]
    """The study with every default written out, and with only the decoders that ran."""
    backbones: dict[str, str]
    """What made the features of each decoder that had any."""
    naming: dict[str, str] = {}
    """The `Decoder.naming` of each decoder that predicts features."""
    regions: dict[str, str]
    """What each region is."""
    data: dict[str, int]
    """The numbers of ``subjects``, ``samples``, ``stimuli``, ``actions`` and ``calibration_stimuli``."""
    notes: list[str]
    """What the data checks found."""
    versions: dict[str, str]
    digests: dict[str, str]
    inputs: list[str] = []
    """The files that the study read. No output moves or replaces one."""


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The outcome of a study. Print it for the headline figures.

    Attributes
    ----------
    predictions
        One for each decoder, protocol and region. The controls are the decoders ``ceiling`` and
        ``NAME-random``, and the regions ``NAME-matched``.
    subjects
        Data checks: each ``subject``'s ``samples``, ``stimuli``, ``missing`` stimuli, ``voxels``, ``constant``
        voxels, ``typicality`` (correlation with the others) and whether it is ``outlying``.
    curve
        The reliability cutoff curve. Empty if the data have no repeats and no sets.
    maps
        Any of ``importance`` (over all actions, then for each), ``reliability``, ``patterns`` (one per action),
        ``searchlight``, ``searchlight_p``, ``encoding`` (one per layer) and ``ceiling``, over the voxels of `space`.
    thumbnails
        Each stimulus's (height, width, 3) picture.
    meshes
        The surfaces that the study names, by their CIFTI names.
    encoding
        How well each ``backbone``'s ``layer`` predicts each ``roi`` under each ``protocol``. Empty unless asked for.
    curves
        ``top1`` and its interval at each ``size`` of each learning ``curve``. Empty unless asked for.
    """

    predictions: list[Predictions]
    record: Record
    subjects: pd.DataFrame
    curve: pd.DataFrame
    maps: dict[str, Map]
    space: Space | None
    thumbnails: dict[str, Array]
    meshes: dict[str, Mesh] = field(default_factory=dict)
    encoding: pd.DataFrame = field(default_factory=pd.DataFrame)
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        note = "Simulated data.\n" if self.record.settings["about"]["simulated"] else ""
        return note + self._headline().to_string(index=False)

    def _repr_html_(self) -> str:
        note = "<p>Simulated data.</p>" if self.record.settings["about"]["simulated"] else ""
        return note + self._headline().to_html(index=False, border=0)

    def _headline(self) -> pd.DataFrame:
        return headline(self.summary, self.predictions)

    def get(self, decoder: str = "default", protocol: str | None = None, roi: str = "all") -> Predictions:
        """Return one experiment's predictions.

        Parameters
        ----------
        decoder
            The decoder's name in the study.
        protocol
            By default ``new-subject`` or, if the decoder did not run under that, its first protocol.
        roi
            The region's name in the study, or ``all`` for every voxel.
        """
        named = {predictions.name: predictions for predictions in self.predictions}
        own = [found for found in self.predictions if found.decoder == decoder]
        ran = [found.protocol for found in own or self.predictions]
        protocol = protocol or ("new-subject" if "new-subject" in ran else ran[0])
        if (name := (decoder, protocol, roi)) not in named:
            raise InputError(
                f"There are no results for {', '.join(name)}. {suggest(', '.join(name), map(', '.join, named))}"
            )
        return named[name]

    @property
    def nulls(self) -> dict[Name, Array]:
        """The (permutations,) top-1 accuracies after refits on permuted labels, by `Predictions.name`."""
        return {
            found.name: found.significance.null for found in self.predictions if len(found.significance.null)
        }

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row per decoder, protocol, region and subject."""
        return pd.concat([predictions.scores() for predictions in self.predictions], ignore_index=True)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per decoder, protocol and region: means over subjects, with intervals and p-values."""
        return summary_table(self.predictions)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The paired difference in top-1 accuracy between every two decoders."""
        return comparison_table(self.predictions)

    @cached_property
    def key(self) -> str:
        """A digest of everything here."""
        return digest(self)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that `save` writes, each by its file's name without ``.tsv``."""
        return {
            "scores": self.scores,
            "summary": self.summary,
            "predictions": prediction_table(self.predictions),
            "comparisons": self.comparisons,
            "subjects": self.subjects,
            "cutoff-curve": self.curve,
            "encoding": self.encoding,
            "curves": self.curves,
        }

    def save(self, folder: str | Path) -> None:
        """Write the tables, the maps, the settings and `results.h5`. Earlier results move to ``earlier/``."""
        publish(Path(folder), "results", self.key, self._write, supersedes=True, inputs=self.record.inputs)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read the results that `save` wrote to a folder."""
        path = Path(folder) / FILE if Path(folder).is_dir() else Path(folder)
        return read_archive(path, "results", VERSION, cls._from_format1)

    @classmethod
    def _from_format1(cls, arrays: Arrays) -> Self:
        header = json.loads(str(arrays["header"]))
        numbers = range(header["predictions"])
        return cls(
            [
                format1_predictions(unnest(f"predictions/{n}", arrays), arrays.get(f"nulls/{n}"))
                for n in numbers
            ],
            Record.model_validate(header["record"]),
            format1.table(unnest("subjects", arrays)),
            format1.table(unnest("curve", arrays)),
            {name: Map(tuple(labels), arrays[f"maps/{name}"]) for name, labels in header["maps"].items()},
            format1.space(unnest("space", arrays)),
            {name: arrays[f"thumbnails/{n}"] for n, name in enumerate(header["thumbnails"])},
        )

    def _write(self, folder: Path) -> None:
        write_archive(folder / FILE, "results", VERSION, encode(self))
        # A study's reader takes a backslash for part of a Windows path, so line breaks cannot be escaped.
        write_text(folder / "settings.toml", tomli_w.dumps(self.record.settings, multiline_strings=True))
        tables = self.tables()
        for name, found in self.maps.items():
            space = found.space or self.space
            assert space is not None
            values = found.values.squeeze(0) if len(found.labels) == 1 else found.values
            try:
                write_image(folder / "maps" / name, values, space)
            except OSError:
                raise
            except Exception as error:
                # A map is not worth losing the scores for, and results.h5 still holds it.
                console.print(f"The map {name!r} could not be written as an image: {error!r}")
            if len(found.labels) > 1:
                tables[f"maps/{name}"] = pd.DataFrame(
                    {"index": range(len(found.labels)), "name": found.labels}
                )
        for name, table in tables.items():
            if len(table):
                write_table(folder / f"{name}.tsv", table)
