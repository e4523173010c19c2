"""BIDS and fMRIPrep folders, from BOLD runs and their events to betas."""

from actdecode.fmri.bids.source import Bids, recognise

__all__ = ["Bids", "recognise"]
