"""Where in the brain the actions are told apart."""

from actdecode.inspection.maps import searchlight_map

__all__ = ["searchlight_map"]
