"""Finding the frame on screen at a given time, without trusting what a video's header says."""

import bisect
import heapq
import math
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from actdecode.data import Array, InputError
from actdecode.video.clips import Span

REORDER = 4
"""The frames held back to put timestamps in order."""

LEADS = (0.0, 2.0, 30.0)
"""Seconds to seek before a time, in turn: some containers land after the place asked for."""

WORTH_SEEKING = 1.0
"""The seconds of decoding that a seek must save."""

OVERRUN = 0.1
"""The seconds by which a clip may end after its film, since people round times."""

PYAV = int(av.__version__.partition(".")[0])
TICK = 1e-4
"""Times closer than this are the same time."""


Shown = tuple[float, av.VideoFrame]


class Film:
    """A video file. Times are in seconds from its first frame, and memory does not depend on its length."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (container, stream):
            first = next(container.decode(stream), None)
            if first is None:
                raise ValueError("it holds no frame")
            self.timed = first.pts is not None
            # An MPEG program stream stamps only some frames, so after a seek the others' times are guesses.
            self.seekable = self.timed and container.format.name != "mpeg"
            self.origin = first.time or 0.0
            self.step = 1 / float(stream.guessed_rate or stream.average_rate or 25)
            self.aspect = first.width * float(stream.sample_aspect_ratio or 1) / first.height
            self.turns, self.mirrored = _orientation(first)

    def sample(self, spans: Sequence[Span], moments: Sequence[float] | Array, short: int) -> Iterator[Array]:
        """Yield the frames of several clips, from one pass through the film.

        Parameters
        ----------
        spans
            Each clip's start and end. They may overlap. If they are in order of time, only the frames of
            clips that overlap are held at once.
        moments
            Rising fractions of the way from a clip's start to its end.
        short
            The length wanted of the frames' short side, in pixels.

        Yields
        ------
        (moments, height, width, 3) uint8
            For each span in turn.
        """
        ends, keyframes = self.survey(spans)
        wanted = sorted(
            (start + moment * (end - start) + TICK, clip)
            for clip, ((start, _), end) in enumerate(zip(spans, ends, strict=True))
            for moment in moments
        )
        width, height = round(short * max(self.aspect, 1)), round(short / min(self.aspect, 1))
        scaler = av.video.reformatter.VideoReformatter()
        gathered: dict[int, list[Array]] = defaultdict(list)
        turn = 0
        shown = self._shown_at([time for time, _ in wanted], keyframes)
        for (_, clip), frame in zip(wanted, shown, strict=True):
            scaled = scaler.reformat(
                frame, width, height, "rgb24", interpolation="BILINEAR", **_scaling(frame)
            )
            gathered[clip].append(scaled.to_ndarray().copy())
            while len(gathered[turn]) == len(moments):
                frames = np.stack(gathered.pop(turn))
                yield np.rot90(frames[:, ::-1] if self.mirrored else frames, self.turns, axes=(1, 2))
                turn += 1

    def survey(self, spans: Sequence[Span]) -> tuple[list[float], list[float]]:
        """Return where each clip really ends, and the times of the keyframes. No frame is decoded."""
        length, keyframes = self._scan(min(start for start, _ in spans), max(end for _, end in spans))
        for start, end in spans:
            if start >= length - TICK or length + OVERRUN < end < math.inf:
                wanted = f"from {start:g} s" + (f" to {end:g} s" if end < math.inf else "")
                raise InputError(
                    f"{self.path} lasts {length:.2f} s, but a clip is cut from it {wanted}. "
                    "Give start and end in seconds, within the film. If a scan outlasts its film, give its "
                    "'last_volume' in the table of runs."
                )
        return [min(end, length) for _, end in spans], keyframes

    def _scan(self, start: float, end: float) -> tuple[float, list[float]]:
        """Read the packets from `start` until past `end`. Return the time reached, and the keyframes' times."""
        for place in self._places(start):
            last, length, keyframes = -math.inf, 0.0, []
            with self._open(place) as (container, stream):
                packets = (p for p in container.demux(stream) if p.size and not p.is_discard)
                for number, packet in enumerate(packets):
                    if packet.is_corrupt:
                        raise ValueError(f"it is damaged or cut short at {length:.1f} s")
                    if self.timed and packet.pts is None:
                        continue
                    unit = float(packet.time_base)
                    time = (packet.pts or 0) * unit - self.origin if self.timed else number * self.step
                    if time > last:
                        last, length = time, time + ((packet.duration or 0) * unit or self.step)
                    if packet.is_keyframe and self.seekable:
                        keyframes.append(time)
                    if time > end:
                        break
            if length > start:
                break
        return length, keyframes

    def _shown_at(self, times: Sequence[float], keyframes: list[float]) -> Iterator[av.VideoFrame]:
        """Yield the frame on screen at each time, seeking over the stretches that nothing needs."""
        wanted = deque(times)
        while wanted:
            with closing(self._play(wanted[0])) as frames:
                _, shown = next(frames)
                for time, frame in frames:
                    served = wanted[0] < time
                    while wanted and wanted[0] < time:
                        wanted.popleft()
                        yield shown
                    if not wanted:
                        return
                    passed = bisect.bisect(keyframes, wanted[0])
                    if served and passed and keyframes[passed - 1] > time + WORTH_SEEKING:
                        break
                    shown = frame
                else:
                    yield from [shown] * len(wanted)
                    return

    def _play(self, start: float) -> Generator[Shown]:
        """Yield frames and their times, from a keyframe at or before `start` to the end of the film."""
        for place in self._places(start):
            with self._open(place) as (container, stream):
                frames = self._in_order(container.decode(stream))
                # After a seek, the frames before the first keyframe lack the frames that they refer to.
                first = next((shown for shown in frames if place is None or shown[1].key_frame), None)
                if first and (place is None or first[0] <= start):
                    yield first
                    yield from frames
                    return

    def _in_order(self, frames: Iterator[av.VideoFrame]) -> Iterator[Shown]:
        """Time each frame. They are decoded in the order shown, but AVI stamps them in the order stored."""
        held: deque[av.VideoFrame] = deque()
        times: list[float] = []
        latest = -self.step
        for frame in frames:
            if frame.is_corrupt:
                raise ValueError(f"it is damaged at {max(latest, 0):.1f} s")
            time = frame.time - self.origin if self.timed and frame.time is not None else latest + self.step
            latest = max(latest, time)
            held.append(frame)
            heapq.heappush(times, time)
            if len(held) > REORDER:
                yield heapq.heappop(times), held.popleft()
        yield from zip(sorted(times), held, strict=True)

    def _places(self, time: float) -> list[float | None]:
        """Return where to seek for a time, from the nearest place to the film's beginning, which is None."""
        return [*(time - lead for lead in LEADS if self.seekable and time - lead > WORTH_SEEKING), None]

    @contextmanager
    def _open(self, place: float | None = None) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        # A playlist under a video's name must not make FFmpeg reach the network.
        options: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
        if PYAV < 19:  # it would refuse a title that is not in UTF-8
            options["metadata_errors"] = "ignore"
        with av.open(f"file:{self.path}", "r", **options) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise ValueError("it holds no video")
            stream.codec_context.thread_count = 1  # clips are decoded side by side
            if place is not None:
                container.seek(int((place + self.origin) / float(stream.time_base or 1)), stream=stream)
            yield container, stream


def _scaling(frame: av.VideoFrame) -> dict[str, Any]:
    """Return the options that make PyAV scale a frame on one thread, with the colours that its tags give."""
    if PYAV >= 17:
        return {"threads": 1}
    # Earlier versions have one thread, but follow the tags only if they differ from those asked for.
    return {"src_color_range": frame.color_range, "dst_color_range": "JPEG", "dst_colorspace": "ITU601"}


def _orientation(frame: av.VideoFrame) -> tuple[int, bool]:
    """Return the quarter turns anticlockwise that a player applies, and whether it flips the frame first."""
    data = frame.side_data.get("DISPLAYMATRIX")
    matrix = np.eye(2) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]
    return round(frame.rotation / 90), bool(np.linalg.det(matrix) < 0)
