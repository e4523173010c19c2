"""Where in the brain the actions are told apart, and which features explain the responses."""

from actdecode.inspection.encoding import encode
from actdecode.inspection.importance import importance_map
from actdecode.inspection.searchlight import searchlight_map, searchlight_test

__all__ = ["encode", "importance_map", "searchlight_map", "searchlight_test"]
