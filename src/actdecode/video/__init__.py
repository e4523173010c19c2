"""From videos, pictures and descriptions to `Features`. Importing this package loads neither torch nor FFmpeg."""

from actdecode.video.backbone import Backbone
from actdecode.video.clips import Clip, find_clips
from actdecode.video.files import read_features, write_features
from actdecode.video.finetuning import Finetune, Summary, finetune
from actdecode.video.frames import thumbnail
from actdecode.video.joined import Backbones, join_features
from actdecode.video.names import Directory

__all__ = [
    "Backbone",
    "Backbones",
    "Clip",
    "Directory",
    "Finetune",
    "Summary",
    "find_clips",
    "finetune",
    "join_features",
    "read_features",
    "thumbnail",
    "write_features",
]
