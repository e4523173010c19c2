"""The one definition of each network, used for training and by every engine."""
