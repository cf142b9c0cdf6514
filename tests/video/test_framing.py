"""A small actor is cropped to, a shaking camera is steadied, and neither erases what a class is about."""

import numpy as np
import pytest
import torch
from scipy.ndimage import affine_transform, gaussian_filter

import polyact
from polyact.data.footage import Footage
from polyact.video.framing.cropping import frame
from polyact.video.framing.reading import FramedReading
from polyact.video.framing.steadying import camera_motion
from polyact.video.framing.zooming import zoom_exactly, zoom_quickly
from polyact.video.pictures import frame_indices, resize
from tests.video.test_speed import film

READING = FramedReading(short_side=32, frames=16, source_side=128, scored=8)
FRAMES = 16


def room(seed, height=128, width=128):
    texture = gaussian_filter(np.random.default_rng(seed).normal(size=(height, width, 3)), (4, 4, 0))
    return (110 + 30 * texture / texture.std()).clip(0, 200)


def acted(scene, top, left, size=8, down=1, across=0):
    """A white square that moves by so many pixels in each frame."""
    clip = np.repeat(scene[None], FRAMES, 0)
    for step, picture in enumerate(clip):
        y, x = top + down * step, left + across * step
        picture[y : y + size, x : x + size] = 255
    return clip.astype(np.uint8)


def shaken(clip, seed, reach=7):
    """The clip from a camera that drifts and turns, and the pixels (y, x) by which it has drifted."""
    path = gaussian_filter(np.random.default_rng(seed).normal(size=(FRAMES, 3)), (1.5, 0))
    path = (path - path[FRAMES // 2]) / np.abs(path - path[FRAMES // 2]).max(0) * (reach, reach, 0.04)
    centre, pictures = np.append(np.array(clip.shape[1:3]) / 2 - 0.5, 0), []
    for picture, (y, x, angle) in zip(clip, path, strict=True):
        turn = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
        pictures.append(
            affine_transform(picture, turn, centre - turn @ (centre + np.array([y, x, 0])), order=1, mode="mirror")
        )
    return np.stack(pictures), path[:, :2]


def motion_of(clip):
    return camera_motion(torch.from_numpy(resize(clip, 64, 64)).float().mean(3)[None])[0]


@pytest.mark.parametrize("seed", range(4))
def test_the_camera_s_drift_is_found_within_a_third_of_a_pixel(seed):
    clip, drift = shaken(acted(room(seed), 40, 50, size=30), seed)
    np.testing.assert_allclose(motion_of(clip)[:, 2].flip(1) * 64, drift, atol=0.33)


@pytest.mark.parametrize("scene", [room(0), np.zeros((128, 128, 3))], ids=["room", "plain"])
@pytest.mark.parametrize("size", [8, 30, 60])
def test_a_moving_actor_is_not_taken_for_a_moving_camera(scene, size):
    assert not motion_of(acted(scene, 20, 2, size, down=0, across=3)).any()


def test_a_camera_that_pans_far_is_left_alone():
    wide = room(0, width=400).astype(np.uint8)
    assert not motion_of(np.stack([wide[:, 12 * step :][:, :128] for step in range(FRAMES)])).any()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shake", [False, True])
def test_the_crop_is_close_around_the_actor_anywhere(seed, shake):
    top, left = np.random.default_rng(seed).integers(16, (88, 200))
    clip = acted(room(seed, width=224), top, left)
    x, y, width, height = READING.from_array(shaken(clip, seed)[0] if shake else clip).crop
    assert ((x + 1) * 112, (y + 1) * 64) == pytest.approx((left + 4, top + 11.5), abs=3)
    assert 23 <= height * 128 <= 40
    assert width <= 0.25


def test_steadying_leaves_the_scenery_still():
    clip = shaken(acted(room(1), 30, 30, size=30, down=2, across=2), 1)[0]
    pictures = READING.from_array(clip).frames.astype(float)
    assert pictures[:, :6, -6:].std(0).mean() < 2 < 8 < clip[:, 20:40, 90:110].std(0).mean()


@pytest.mark.parametrize("count", [1, 16])
def test_where_nothing_moves_all_is_kept(count):
    noisy = room(0) + np.random.default_rng(0).normal(0, 4, (count, 128, 128, 3))
    assert READING.from_array(noisy.clip(0, 255).astype(np.uint8)).crop == pytest.approx((0, 0, 1, 1), abs=1e-3)


def test_two_actors_are_both_kept():
    clip = np.maximum(acted(room(0), 30, 10), acted(room(0), 60, 100))
    x, y, width, height = READING.from_array(clip).crop
    assert x - width <= 10 / 64 - 1 < 108 / 64 - 1 <= x + width
    assert y - height <= 30 / 64 - 1 < 83 / 64 - 1 <= y + height


def test_the_quick_zoom_matches_the_exact_one():
    still = acted(room(0, width=160), 40, 50, size=20)
    clips = torch.from_numpy(np.stack([still, shaken(still, 0)[0]]))
    (quick, crops), (exact, expected) = (frame(clips, 32, zoom) for zoom in (zoom_quickly, zoom_exactly))
    torch.testing.assert_close(crops, expected, atol=0.01, rtol=0)
    assert (quick - exact).abs().mean() < 1.5


def placed(label, seed):
    rng = np.random.default_rng(seed)
    left = rng.integers(2, 7) + 20 * (label == "right")
    return acted(np.full((32, 32, 3), rng.integers(20, 90, 3)), rng.integers(2, 10), left, size=4)


def test_classes_that_differ_by_place_alone_are_still_learned(tmp_path):
    for number in range(24):
        label, split = ("left", "right")[number % 2], "train" if number < 16 else "test"
        film(tmp_path / "data" / split / label / f"{number}.mp4", placed(label, number), 20)
    settings = {"input.size": 16, "input.frames": 8, "network.width": 8, "train.steps": 250}
    run = polyact.train(tmp_path / "data", tmp_path / "run", recipe="quick", settings=settings, device="cpu")
    assert run.scores["clip_accuracy"] == 1


def test_spare_pictures_change_neither_the_crop_nor_the_pictures_that_are_scored():
    clip = acted(room(0), 40, 50)
    scored = frame_indices(FRAMES, READING.scored)
    clip[np.setdiff1d(range(FRAMES), scored), 10:30, 10:30] = 0
    whole, some = (READING.finish(Footage(frames=each, times=np.arange(len(each)))) for each in (clip, clip[scored]))
    assert whole.crop == some.crop
    assert max(whole.crop[2:]) < 0.3
    np.testing.assert_array_equal(whole.frames[scored], some.frames)
