"""A study: its settings, its plan, its run and its results."""

from actdecode.study.keeping import describe, fit_study
from actdecode.study.loading import load_study
from actdecode.study.results import Results
from actdecode.study.running import load_data, run_study
from actdecode.study.settings import Study

__all__ = ["Results", "Study", "describe", "fit_study", "load_data", "load_study", "run_study"]
