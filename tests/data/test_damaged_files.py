"""Whatever the bytes, a reader gives well-formed footage or a PolyactError that names the file."""

import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyact.data.layouts import load_layout
from polyact.data.listing.recordings import kind_of
from polyact.data.readings.poses import PoseReading
from polyact.data.readings.video import VideoReading
from polyact.data.records import Source
from polyact.errors import PolyactError
from tests.data.pose_files import write_json, write_samples
from tests.data.video_files import write_video

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

POSES = ["a.npz", "b.npz", "c.npy", "d.skeleton", "e.txt", "f.json", "g.json", "h.json", "i.csv", "j.pkl"]
POSES += ["n.h5", "o.h5", "p.slp", "q.csv", "r.csv", "s.json", "t.json"]
VIDEOS = ["k.mp4", "l.mkv", "m.avi"]
WORDS = [b"", b"-", b"\n", b",", b"\0", b"\xff" * 4, b"9" * 12, b"1e38", b"1e999", b"NaN", b"[]", b'"', b"null"]
EDITS = st.lists(
    st.tuples(st.integers(0, 9999), st.sampled_from([0, 1, 4, 10**6]), st.sampled_from(WORDS) | st.binary(max_size=4)),
    min_size=1,
    max_size=3,
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner, max_size=2),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_samples(folder)
    for name in VIDEOS:
        write_video(folder / name, 8)
    return folder


def check(path):
    video = kind_of(path) == "video"
    try:
        footage = (VideoReading(short_side=8, frames=3) if video else PoseReading()).read(Source(path))
    except PolyactError as error:
        assert str(error).startswith(str(path))
        return
    assert footage.frames.ndim == 4 and len(footage.frames) == len(footage.times) > 0
    assert np.isfinite(footage.times).all() and (np.diff(footage.times) >= 0).all()
    if not video:
        finite = np.isfinite(footage.frames).all(axis=3)
        assert finite.any() and (finite | np.isnan(footage.frames).all(axis=3)).all()
        assert footage.layout is None or len(footage.layout.joints) == footage.frames.shape[2]


def damage(content, edits):
    for place, removed, inserted in edits:
        place %= len(content) + 1
        content = content[:place] + inserted + content[place + removed :]
    return content


def replace_somewhere(content, route, value):
    if not route or not isinstance(content, dict | list) or not content:
        return value
    key = list(content)[route[0] % len(content)] if isinstance(content, dict) else route[0] % len(content)
    content[key] = replace_somewhere(content[key], route[1:], value)
    return content


@pytest.mark.parametrize("name", POSES + VIDEOS)
@given(edits=EDITS)
def test_damaged_bytes(samples, name, edits):
    path = samples / f"damaged-{name}"
    path.write_bytes(damage((samples / name).read_bytes(), edits))
    check(path)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD])
def test_a_damaged_member_of_a_zip_is_named_whatever_its_compression(samples, tmp_path, method):
    with zipfile.ZipFile(path := tmp_path / "whole.zip", "w", method) as archive:
        archive.write(samples / "f.json", "f.json")
    assert len(PoseReading().read(Source(path, member="f.json")).frames)
    (damaged := tmp_path / "damaged.zip").write_bytes(damage(path.read_bytes(), [(40, 12, b"\xff" * 12)]))
    with pytest.raises(PolyactError, match=r"damaged\.zip.*f\.json"):
        PoseReading().read(Source(damaged, member="f.json"))


@pytest.mark.parametrize("name", ["f.json", "g.json", "h.json", "s.json", "t.json"])
@given(route=st.lists(st.integers(0, 5), max_size=6), value=VALUES)
def test_foreign_json_values(samples, name, route, value):
    content = replace_somewhere(json.loads((samples / name).read_text()), route, value)
    check(write_json(samples / "foreign.json", content))


@given(route=st.lists(st.integers(0, 5), max_size=2), value=VALUES)
def test_foreign_layout_values(samples, route, value):
    content = replace_somewhere({"joints": ["a", "left", "right"], "parents": [0, 0, 1]}, route, value)
    try:
        layout = load_layout(write_json(samples / "own.json", content))
    except PolyactError as error:
        assert "own.json" in str(error)
    else:
        assert len(layout.parents) == len(layout.joints) > max(layout.parents) >= min(layout.parents) >= 0
