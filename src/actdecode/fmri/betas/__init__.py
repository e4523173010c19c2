"""Responses that another tool has already estimated, with their labels."""
