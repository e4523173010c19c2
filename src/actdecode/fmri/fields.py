"""Ways of writing settings that sources and regions share."""

from pydantic import BeforeValidator

OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
"""Lets a setting that is a list be written as a single value."""
