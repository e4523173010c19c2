"""From videos and pictures to `Features`. Importing this package loads neither torch nor FFmpeg."""

from actdecode.video.backbone import Backbone
from actdecode.video.clips import Clip, find_clips
from actdecode.video.files import read_features, write_features
from actdecode.video.frames import thumbnail

__all__ = ["Backbone", "Clip", "find_clips", "read_features", "thumbnail", "write_features"]
