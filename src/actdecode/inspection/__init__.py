"""Where in the brain the actions are told apart, and which features explain the responses."""

from actdecode.inspection.importance import importance_map
from actdecode.inspection.searchlight import searchlight_map, searchlight_test

__all__ = ["importance_map", "searchlight_map", "searchlight_test"]
