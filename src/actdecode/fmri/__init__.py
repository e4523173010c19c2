"""From the scanner's files, or another tool's betas, to `Responses`; and brain regions."""

from actdecode.fmri.sources import Source

__all__ = ["Source"]
