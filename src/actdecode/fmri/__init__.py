"""From the scanner's files, or another tool's betas, to `Responses`; and brain regions."""

from actdecode.fmri.images import read_image, read_mask, write_image
from actdecode.fmri.layouts import Recognised, recognise
from actdecode.fmri.regions import Region
from actdecode.fmri.sources import Source

__all__ = ["Recognised", "Region", "Source", "read_image", "read_mask", "recognise", "write_image"]
