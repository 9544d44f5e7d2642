"""The driver's bytes against those that TI's own library wrote."""

import json

import numpy as np
import pytest

from labcapture_hardware.base.errors import InputError
from labcapture_hardware.dmd import commands, rle
from labcapture_hardware.dmd.commands import Command, Pattern, Request, setting
from labcapture_hardware.dmd.link import READ, SILENT, frame
from labcapture_hardware.dmd.upload import prepare_upload
from labcapture_hardware.simulated.dlpc900_images import decode_body, decode_image


@pytest.fixture(scope="module")
def vectors(shared):
    return json.loads((shared / "reference" / "dlpc900-vectors.json").read_bytes())


def build(command, args):
    """A request from a vector's arguments, without looking at its bytes."""
    match command:
        case Command.TRIGGER_OUT_1 | Command.TRIGGER_OUT_2:
            return commands.trigger_out(1 if command == Command.TRIGGER_OUT_1 else 2, **args)
        case Command.TRIGGER_IN_1:
            return commands.trigger_in_1(**args)
        case Command.LUT_ENTRY:
            names = "exposure_us bit_depth dark_us wait_for_trigger trigger2_enabled leds image_index bit_position"
            return commands.lut_entry(args["index"], Pattern(*map(args.get, names.split())))
        case Command.LUT_CONFIGURATION:
            return commands.lut_configuration(**args)
        case Command.IMAGE_START:
            return commands.image_start(args["image_index"], args["total_bytes"])
        case Command.IMAGE_DATA:
            return commands.image_data(bytes.fromhex(args["chunk"]))
        case Command.GAMMA:
            return commands.gamma_off()
    shifts = {"depth_code": 3, "sequencer": 3, "swap": 1}
    return (
        setting(command, sum(value << shifts.get(name, 0) for name, value in args.items()))
        if args
        else Request(command)
    )


def pixels_of(vector):
    rows = [[int(pixel, 16) for count, pixel in row["runs"] for _ in range(count)] for row in vector["rows"]]
    return np.repeat(np.array(rows, np.uint32), [row["repeat"] for row in vector["rows"]], axis=0)


def as_planes(wire):
    return wire @ np.array([1 << 16, 1 << 8, 1], np.uint32)


def test_every_command_vector_is_reproduced(vectors):
    listed = vectors["commands"] + vectors["commands_ti_only"]
    assert len(listed) > 30
    for vector in listed:
        request = build(Command(int(vector["command"], 16)), vector["args"])
        reports = frame(request, vector["flags"], vector["sequence"])
        assert [report.hex() for report in reports] == vector["reports"], vector["name"]


def test_the_encoder_writes_the_bodies_of_ti(vectors):
    for vector in vectors["enhanced_rle"]:
        assert rle.encode(pixels_of(vector)).hex() == vector["bodies"]["ti"], vector["name"]


def test_the_fake_decodes_the_bodies_of_every_driver(vectors):
    for kind, compression in (("enhanced_rle", 2), ("plain_rle", 1)):
        for vector in vectors[kind]:
            for body in vector["bodies"].values():
                decoded = decode_body(bytes.fromhex(body), vector["width"], vector["height"], compression)
                assert np.array_equal(as_planes(decoded), pixels_of(vector)), vector["name"]


def test_three_grey_images_give_the_file_of_ti(vectors):
    (vector,) = vectors["full_frames"]
    files = {
        driver: bytes.fromhex(file["header"] + "".join(count * text for count, text in file["body_segments"]))
        for driver, file in vector["files"].items()
    }
    images = [np.full((80, 120), grey, np.uint8) for grey in (0x40, 0x80, 0xC0)]
    assert prepare_upload(images, Pattern(5000)).files == (files["ti"],)
    for file in files.values():
        assert np.array_equal(as_planes(decode_image(file)), pixels_of(vector))


@pytest.mark.parametrize(
    ("request_", "flags", "start"),
    [
        (Request(Command.ERROR_CODE), READ, "c0 07 0200 0001"),
        (setting(Command.DISPLAY_MODE, 2), SILENT, "00 07 0300 1b1a 02"),
        (commands.lut_configuration(48, 48), SILENT, "00 07 0800 311a 3000 30000000"),
        (commands.lut_entry(0, Pattern(16_000, wait=True)), SILENT, "00 07 0e00 341a 0000 803e00 ff 000000 00 0000"),
        (commands.trigger_out(1, -20, 300), SILENT, "00 07 0700 1d1a 00 ecff 2c01"),
    ],
)
def test_known_bytes(request_, flags, start):
    assert frame(request_, flags, 7) == [bytes.fromhex(start).ljust(64, b"\0")]


def test_a_full_chunk_takes_eight_reports_and_more_is_refused():
    assert len(frame(commands.image_data(bytes(504)), SILENT, 0)) == 8
    with pytest.raises(InputError, match="512 bytes"):
        frame(commands.image_data(bytes(505)), SILENT, 0)


@pytest.mark.parametrize("number", [0x3001, 0x0025])
def test_boot_loader_commands_cannot_be_framed(number):
    with pytest.raises(ValueError, match="not a valid Command"):
        frame(Request(number), SILENT, 0)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Pattern(4045), "4,046"),
        (lambda: Pattern(5000, depth=9), "depth"),
        (lambda: Pattern(5000, dark_us=50), "dark time"),
        (lambda: Pattern(5000, plane=17), "plane"),
        (lambda: commands.trigger_out(2, 0, 10), "between the edges"),
        (lambda: commands.trigger_out(1, 0, 100, invert=True), "between the edges"),
        (lambda: commands.lut_configuration(401), "400"),
    ],
)
def test_values_that_the_board_would_refuse_are_reported(make, words):
    with pytest.raises(InputError, match=words):
        make()
