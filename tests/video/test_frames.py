import tracemalloc

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from actdecode.data import InputError
from actdecode.video import Clip, film, find_clips, thumbnail
from actdecode.video.film import _scaling
from actdecode.video.frames import View, read_frames, read_view, require_readable

FORMATS = [
    ("mp4", "libx264"),
    ("mkv", "libx264"),
    ("avi", "libx264"),
    ("ts", "libx264"),
    ("flv", "libx264"),
    ("h264", "libx264"),
    ("avi", "mpeg4"),
    ("mpg", "mpeg2video"),
    ("wmv", "wmv2"),
    ("webm", "libvpx"),
    ("gif", "gif"),
]


def middles(count):
    return (np.arange(count) + 0.5) / count


@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_the_right_frames_come_from_every_container(tmp_path, numbered, suffix, codec):
    options = {"g": "20"} if codec == "wmv2" else None
    path = numbered.write(tmp_path / f"film.{suffix}", 500, codec, options=options)
    assert numbered.read(read_frames(Clip("all", path), middles(4), 48)) == [62, 187, 312, 437]
    assert numbered.read(read_frames(Clip("cut", path, 12, 12.4), middles(10), 48)) == list(range(300, 310))
    assert numbered.read(read_frames(Clip("end", path, 19.8), middles(5), 48)) == list(range(495, 500))


@pytest.fixture(scope="module")
def long_film(tmp_path_factory, numbered):
    options = {"x264-params": "keyint=40:bframes=3:open-gop=1:scenecut=0:b-adapt=0"}
    return numbered.write(tmp_path_factory.mktemp("film") / "long.mp4", 2000, options=options)


@given(st.integers(0, 1999), st.integers(1, 2000), st.integers(1, 9))
def test_any_cut_gives_the_frames_on_screen(long_film, numbered, first, length, count):
    length = min(length, 2000 - first)
    frames = read_frames(Clip("cut", long_film, first / 25, (first + length) / 25), middles(count), 48)
    assert numbered.read(frames) == [first + (2 * n + 1) * length // (2 * count) for n in range(count)]


def test_a_long_film_is_neither_held_nor_decoded_whole(long_film, monkeypatch):
    decoded, in_order = [], film.Film._in_order
    monkeypatch.setattr(
        film.Film, "_in_order", lambda self, frames: in_order(self, (decoded.append(1) or f for f in frames))
    )
    tracemalloc.start()
    read_view(Clip("all", long_film), View(4, 48))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(decoded) < 4 * 100
    assert peak < 2000 * 48 * 96 * 3 / 20


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_variable_rate_is_sampled_in_time(tmp_path, numbered, suffix):
    times = [*range(20), 60, *range(80, 100)]
    path = numbered.write(tmp_path / f"v.{suffix}", len(times), times=times)
    assert numbered.read(read_frames(Clip("v", path), middles(5), 48)) == [10, 19, 19, 20, 31]


def test_times_count_from_the_first_frame(tmp_path, numbered):
    path = numbered.write(tmp_path / "late.mkv", 50, times=range(250, 300))
    assert numbered.read(read_frames(Clip("late", path, 1, 1.08), middles(2), 48)) == [25, 26]


def test_a_short_video_repeats_its_frames(tmp_path, numbered):
    path = numbered.write(tmp_path / "short.mp4", 3)
    assert numbered.read(read_frames(Clip("short", path), middles(6), 48)) == [0, 0, 1, 1, 2, 2]


def test_wide_pixels_are_made_square(tmp_path, numbered):
    path = numbered.write(
        tmp_path / "wide.mp4", prepare=lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", 2)
    )
    assert read_frames(Clip("wide", path), [0.5], 48).shape == (1, 48, 192, 3)


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirror", [False, True])
def test_frames_are_turned_as_a_player_turns_them(tmp_path, degrees, mirror):
    stored = np.zeros((32, 64, 3), np.uint8)
    stored[:16, :16] = 255
    with av.open(str(tmp_path / "turned.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=32)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(stored, "rgb24")), *stream.encode()])
    # The track header's matrix, from 40 bytes into its body: (a b u; c d v; x y w), with a to d in 16.16 bits.
    data = bytearray((tmp_path / "turned.mp4").read_bytes())
    cos, sin, flip = (
        round(np.cos(np.radians(degrees))),
        round(np.sin(np.radians(degrees))),
        -1 if mirror else 1,
    )
    matrix = np.array([cos * flip, -sin, 0, sin * flip, cos]) << 16
    start = data.rindex(b"tkhd") + 44
    data[start : start + 20] = matrix.astype(">i4").tobytes()
    (tmp_path / "turned.mp4").write_bytes(data)
    shown = np.rot90(stored, degrees // 90)[:, :: -1 if mirror else 1]
    assert np.array_equal(
        read_frames(Clip("turned", tmp_path / "turned.mp4"), [0.5], 32)[0] > 127, shown > 127
    )


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("space", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114)], ids=["709", "601"]
)
def test_colours_follow_the_video_s_tags(tmp_path, space, red, blue, full_range):
    colour = np.array([200, 40, 90])
    luma = colour @ [red, 1 - red - blue, blue]
    chroma = (colour[[2, 0]] - luma) / (2 - 2 * np.array([blue, red]))
    yuv = np.r_[luma, 128 + chroma] if full_range else np.r_[16 + luma * 219 / 255, 128 + chroma * 224 / 255]
    planes = yuv.round().astype(np.uint8).repeat([1024, 256, 256]).reshape(48, 32)
    frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
    frame.colorspace, frame.color_range = space, 1 + full_range
    with av.open(str(tmp_path / "c.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, width=32, height=32)
        stream.codec_context.colorspace, stream.codec_context.color_range = space, 1 + full_range
        container.mux([*stream.encode(frame), *stream.encode()])
    assert np.abs(read_view(Clip("c", tmp_path / "c.mp4"), View(1, 16)) - colour).max() <= 3


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("discard_first_keyframe.mp4", 25),
        ("gradient.gif", 1),
        ("h264_10bits.mp4", 30),
        ("mmaction_test.avi", 164),
        ("testsrc2_odd_height_and_width_vp9.mp4", 25),
        ("testsrc2_vp9.webm", 30),
        ("video_0.mov", 3),
        ("video_90.mov", 3),
    ],
)
def test_odd_videos_give_each_of_their_frames_once_and_in_order(real_data, name, count):
    path = real_data / "odd-videos" / name
    frames = read_frames(Clip(name, path), middles(count), 32)
    if name == "video_90.mov":
        assert frames.shape[1] > frames.shape[2]
        frames = np.rot90(frames, axes=(1, 2))
    with av.open(str(path)) as container:
        size = {"width": frames.shape[2], "height": frames.shape[1], "interpolation": "BILINEAR"}
        plain = [
            frame.to_ndarray(format="rgb24", **size, **_scaling(frame)) for frame in container.decode(video=0)
        ]
    assert np.array_equal(frames, plain)


def test_pictures_are_read_as_they_look(tmp_path):
    ramp = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (32, 1))
    Image.fromarray(ramp).save(tmp_path / "plain.png")
    Image.fromarray(ramp.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(ramp)).save(tmp_path / "turned.JPG", exif=exif, quality=98)
    Image.new("RGBA", (64, 32), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    clear, deep, plain, turned = (read_view(c, View(16, 32)).astype(int) for c in find_clips(tmp_path))
    assert plain.shape == (1, 32, 32, 3)
    assert np.array_equal(plain[0, :, :, 0], ramp[:, 16:48])
    assert np.array_equal(deep, plain)
    assert np.abs(turned - plain).max() <= 2
    assert (clear == 128).all()
    assert thumbnail(Clip("plain", tmp_path / "plain.png"), 20).shape == (10, 20, 3)


def test_every_unreadable_clip_is_named(tmp_path, numbered):
    good = numbered.write(tmp_path / "good: 100%d.mp4")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "page.avi").write_text("<html>Not found</html>")
    (tmp_path / "text.png").write_text("no picture")
    clips = [*find_clips(tmp_path), Clip("gone", tmp_path / "gone.mp4"), Clip("late", good, 1500, 2500)]
    with pytest.raises(InputError) as caught:
        require_readable(clips)
    lines = str(caught.value).splitlines()
    words = [
        "empty.mp4 does not decode",
        "lasts 2.00 s",
        "page.avi does not",
        "text.png does not",
        "no such file",
    ]
    assert len(lines) == len(words)
    assert all(word in line for word, line in zip(words, lines, strict=True))


def test_a_video_that_was_cut_short_is_refused(tmp_path, real_data):
    whole = (real_data / "odd-videos" / "mmaction_test.avi").read_bytes()
    (tmp_path / "half.avi").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"half\.avi does not decode .*cut short"):
        read_view(Clip("half", tmp_path / "half.avi"), View(4, 32))


@pytest.mark.parametrize(("start", "end"), [(2, 1), (-1, None), (None, 0), (float("nan"), 1)])
def test_impossible_times_are_refused(tmp_path, start, end):
    with pytest.raises(InputError, match="with the end after the start"):
        Clip("clip", tmp_path / "film.mp4", start, end)


def test_clips_in_a_folder_get_distinct_names(tmp_path):
    for name in ["a/1.mp4", "b/1.mp4", "b/2.MOV", "b/2.png", "c.v1.webm", "._c.webm", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [clip.name for clip in find_clips(tmp_path)] == ["a/1", "b/1", "b/2.MOV", "b/2.png", "c.v1"]


def test_a_link_back_to_a_folder_lists_no_clip_twice(tmp_path):
    (tmp_path / "walk.mp4").touch()
    (tmp_path / "here").symlink_to(".")
    assert [clip.name for clip in find_clips(tmp_path)] == ["walk"]


def test_a_title_that_is_not_in_utf_8_does_no_harm(tmp_path, numbered):
    path = numbered.write(
        tmp_path / "a.mp4", prepare=lambda stream: stream.metadata.update(handler_name="cafX")
    )
    assert b"cafX" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    assert numbered.read(next(film.Film(path).sample([(0, 2)], [0, 0.5], 48))) == [0, 25]
