import numpy as np
import pytest
from hypothesis import given, strategies as st

from labcapture.capture.acquisition.timeline import slot_positions
from labcapture.capture.proof.matching import match_frames
from labcapture_calibration.proof.model import ProofModel

NOISE = 0.001
MODEL = ProofModel(matrix=np.eye(100, dtype=np.float32), error=1.3 * NOISE)
seeds = st.integers(0, 10_000)


def matches_of(frames, slots, identities=None, offset=0.0, seed=0):
    frames = frames + np.random.default_rng(seed).normal(0, NOISE, frames.shape)
    identities = np.arange(len(slots)) if identities is None else np.array(identities)
    return match_frames(MODEL, frames, np.arange(len(frames)) + 0.5 + offset, slots, identities, 2, neighbours=4)


def thumbnails(seed, count=20):
    return np.random.default_rng(seed).uniform(0.2, 0.8, (count, 100))


@given(seeds, st.sampled_from([-1.0, 0.0, 1.0]), st.floats(0.7, 1.3))
def test_content_decides_even_if_the_whole_timeline_is_off_and_the_light_has_changed(seed, offset, light):
    slots = thumbnails(seed)
    matches = matches_of(light * slots, slots, offset=offset, seed=seed)
    assert matches.proved.all()
    assert list(matches.slot) == list(range(20))
    assert matches.light == pytest.approx(light, abs=0.002)


@given(seeds, st.floats(0.15, 0.85), st.floats(-3.5, 0))
def test_no_blend_is_proved_however_similar_the_two_images_are(seed, share, log_difference):
    slots = thumbnails(seed)
    slots[8] = slots[7] + 10**log_difference * (slots[8] - slots[7])
    frames = slots.copy()
    frames[7] = (1 - share) * slots[7] + share * slots[8]
    assert not matches_of(frames, slots, seed=seed).proved[7]


def test_a_patch_and_room_light_are_refused():
    slots = thumbnails(1)
    frames = slots.copy()
    frames[4, :2] += 0.08
    frames[9] += 0.03
    assert list(np.flatnonzero(~matches_of(frames, slots).proved)) == [4, 9]


def test_a_blend_with_black_is_not_mistaken_for_less_light():
    slots = thumbnails(3)
    slots[-1] = 0
    frames = np.concatenate([slots[:-1], 0.66 * slots[-2:-1]])
    matches = matches_of(frames, slots)
    assert matches.light == pytest.approx(1, abs=0.002)
    assert not matches.proved[-1]


def test_duplicates_are_proved_but_near_duplicates_are_left_undecided():
    slots = thumbnails(2)
    slots[4], slots[15] = slots[3], slots[14] + 1e-4
    matches = matches_of(slots, slots, [*range(4), 3, *range(5, 20)])
    assert list(np.flatnonzero(~matches.proved)) == [14, 15]
    assert list(matches.slot[3:5]) == [3, 4]


@given(seeds)
def test_flat_greys_are_not_confused_at_another_light_level(seed):
    slots = np.random.default_rng(seed).uniform(0.4, 0.7, (20, 1)) * np.ones(100)
    matches = matches_of(slots, slots, offset=1.0, seed=seed)
    assert (matches.slot == np.arange(20))[matches.proved].all()


@given(seeds, st.floats(0.0, 0.1), st.floats(-500e-6, 500e-6))
def test_the_timeline_finds_the_delay_from_brightness_alone(seed, delay_s, drift):
    random = np.random.default_rng(seed)
    light, edges_s = random.uniform(0, 1, 60), 0.2 * np.arange(61)
    starts_s = np.arange(0.2 + random.uniform(0, 0.1), 11.7, 0.1 * (1 + drift))
    instants_s = starts_s[:, None] + np.linspace(0, 0.05, 50) - delay_s
    brightness = 0.9 * light[(instants_s / 0.2).astype(int)].mean(axis=1)
    positions = slot_positions(starts_s, 0.05, brightness, edges_s, np.r_[0, light], settle_s=0.1)
    assert positions == pytest.approx(instants_s.mean(axis=1) / 0.2, abs=0.26)
