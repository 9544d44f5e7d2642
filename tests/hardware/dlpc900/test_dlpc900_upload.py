import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from skimage import data

from labcapture_hardware.base.errors import Cancelled, DeviceError, InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.dmd import commands, rle
from labcapture_hardware.dmd.commands import Pattern
from labcapture_hardware.dmd.driver import Dlpc900
from labcapture_hardware.dmd.link import SILENT, frame
from labcapture_hardware.dmd.upload import Upload, chunks, prepare_upload
from labcapture_hardware.simulated.dlpc900_images import decode_body, decode_image


@pytest.fixture
def dmd(fake, clock):
    with Dlpc900(fake, clock, receiver=None) as driver:
        yield driver
    assert not fake.violations


def noise(count, side, depth=8):
    return np.random.default_rng(count).integers(0, 2**depth, (count, side, side), np.uint8)


def as_planes(wire):
    return wire @ np.array([1 << 16, 1 << 8, 1], np.uint32)


def shown(fake, box):
    """What each entry of the board's table shows, within a box outside which all is black."""
    images = {index: as_planes(image[box]) for index, image in fake.board.images.items()}
    assert all(np.count_nonzero(image) == np.count_nonzero(image[box]) for image in fake.board.images.values())
    return np.array([images[entry.image] >> entry.plane & 2**entry.depth - 1 for entry in fake.board.table])


@settings(max_examples=400)
@given(
    height=st.integers(1, 6),
    width=st.sampled_from([1, 2, 3, 4, 7, 127, 128, 129, 300, 1920]),
    colours=st.sampled_from([1, 2, 3, 1000]),
    keep_left=st.sampled_from([0, 0.5, 0.99]),
    keep_above=st.sampled_from([0, 0.5, 0.99, 1]),
    seed=st.integers(0, 2**32),
)
def test_the_encoding_decodes_exactly(height, width, colours, keep_left, keep_above, seed):
    rng = np.random.default_rng(seed)
    palette = rng.choice([0, 1, 0x80, 0xFF, 0x37], (colours, 3)) @ [1 << 16, 1 << 8, 1]  # bytes that look like tokens
    runs = np.cumsum(rng.random(height * width) >= keep_left)
    planes = rng.choice(palette, runs[-1] + 1)[runs].reshape(height, width).astype(np.uint32)
    for row in range(1, height):
        np.copyto(planes[row], planes[row - 1], where=rng.random(width) < keep_above)
    assert np.array_equal(as_planes(decode_body(rle.encode(planes), width, height, 2)), planes)


def test_photographs_decode_exactly_and_shrink_as_with_the_encoder_of_ti():
    images = [image[::2, ::2] for image in (data.camera(), data.astronaut()[..., 1], data.moon())]
    upload = prepare_upload(images, Pattern(5000), mirrors_per_pixel=4)
    assert np.array_equal(decode_image(upload.files[0])[28:1052:4, 448:1472:4, ::-1], np.dstack(images))
    assert upload.total_bytes == pytest.approx(262_417, rel=0.03)  # its size for three other photographs


def test_noise_is_not_compressed_and_video_pattern_mode_is_advised():
    images = np.random.default_rng(0).integers(0, 256, (3, 1080, 1920), np.uint8)
    upload = prepare_upload(images, Pattern(5000))
    assert upload.total_bytes == 48 + 6_220_800
    assert np.array_equal(decode_image(upload.files[0])[..., ::-1], np.dstack(images))
    assert upload.predicted_s == pytest.approx(upload.total_bytes / 63_000, rel=0.01)
    assert "Video pattern mode" in str(upload)


@pytest.mark.parametrize(("depth", "count"), [(8, 1), (8, 50), (1, 400), (5, 9)])
def test_each_entry_shows_its_own_image(dmd, fake, clock, depth, count):
    images = noise(count, 8, depth)
    upload = prepare_upload(images.astype(bool) if depth == 1 else images, Pattern(5000, depth), 2)
    dmd.upload(prepare_upload(noise(2, 4), Pattern(5000)))  # it leaves the board in the right mode
    start_s = clock.now_s()
    dmd.upload(upload)
    assert clock.now_s() - start_s == pytest.approx(upload.predicted_s, abs=0.03)
    dmd.start()
    assert fake.mirrors.showing == "patterns"
    assert np.array_equal(shown(fake, np.s_[532:548, 952:968]), images.repeat(2, 1).repeat(2, 2))


def test_passes_are_counted_and_patterns_are_kept_in_idle_mode(dmd, fake, clock):
    dmd.upload(prepare_upload(noise(4, 8), Pattern(100_000)))
    dmd.rest()
    dmd.start(passes=3)
    clock.sleep(1.1)
    assert dmd.status().running
    clock.sleep(0.2)
    assert not dmd.status().running
    dmd.start()
    dmd.stop()
    assert fake.mirrors.showing == "dark"


def test_video_and_patterns_can_alternate(fake, clock):
    with Dlpc900(fake, clock) as dmd:
        dmd.set_mode("video_pattern")
        dmd.upload(prepare_upload(noise(1, 8), Pattern(5000)))
        dmd.start()
        dmd.set_mode("video_pattern")
        assert fake.mirrors.showing == "video_pattern"
        with pytest.raises(InputError, match="has no patterns"):
            dmd.start()


def test_no_chunk_is_empty():
    assert [len(chunk) for chunk in chunks(bytes(1008))] == [504, 504]


def test_a_damaged_image_is_detected(dmd):
    good = prepare_upload(noise(1, 8), Pattern(5000))
    with pytest.raises(DeviceError, match="refused image 0"):
        dmd.upload(Upload(good.patterns, (good.files[0][:-9],)))


def test_a_cancelled_upload_can_be_repeated(dmd, fake):
    class CancelsEarly(Progress):
        def changed(self):
            if self.done > 1000:
                self.cancel()

    images = noise(3, 32)
    upload = prepare_upload(images, Pattern(5000))
    with pytest.raises(Cancelled):
        dmd.upload(upload, CancelsEarly())
    dmd.upload(upload)
    assert np.array_equal(shown(fake, np.s_[524:556, 944:976]), images)


def test_a_board_left_in_the_middle_of_a_message_can_be_opened(fake, clock):
    fake.open()
    fake.write(frame(commands.image_data(bytes(504)), SILENT, 0)[0])
    with Dlpc900(fake, clock):
        assert fake.mirrors.showing == "video"


def test_other_dmds_are_refused_an_upload(fake, clock):
    fake.board.dmd_type = 2
    with Dlpc900(fake, clock) as dmd, pytest.raises(DeviceError, match="DLP9000"):
        dmd.upload(prepare_upload(noise(1, 8), Pattern(5000)))


@pytest.mark.parametrize(
    ("images", "depth", "words"),
    [
        (noise(51, 2), 8, "1 to 50 images"),
        (noise(401, 2, 1), 1, "1 to 400 images"),
        ([], 8, "not 0"),
        (noise(1, 8), 1, "hold 0 to 1"),
        (noise(1, 8) / 255, 8, "integers"),
        (noise(1, 8)[0], 8, "2-D"),
        (noise(1, 1081), 8, "does not fit"),
    ],
)
def test_images_that_cannot_be_shown_are_reported(images, depth, words):
    with pytest.raises(InputError, match=words):
        prepare_upload(images, Pattern(5000, depth))
