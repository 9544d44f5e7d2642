"""Time the packing and enhanced-RLE encoding of one DMD frame that holds three 1024 x 1024 photographs."""

import statistics
import timeit

import cv2
import numpy as np
from skimage import data

from labcapture_hardware.dmd.commands import Pattern
from labcapture_hardware.dmd.upload import prepare_upload
from labcapture_hardware.simulated.dlpc900_images import decode_image

PEER_S = 0.3  # the best Python encoder as measured earlier; it is not a package, so it is not run here
TARGET_S = PEER_S / 5


def cases():
    """Name, images and mirrors per pixel."""
    small = [data.camera(), data.astronaut()[..., 1], data.moon()]
    # Four 512 x 512 photographs tile each image, so that every mirror has a camera pixel of its own.
    tiles = [*small, data.brick(), data.grass(), data.gravel(), data.immunohistochemistry()[..., 0]]
    tiles += [data.hubble_deep_field()[:512, :512, 1], data.retina()[450:962, 450:962, 1]]
    tiled = [np.block([[tiles[i], tiles[i + 3]], [tiles[i + 6], tiles[i].T]]) for i in range(3)]
    retina = data.retina()[193:1217, 193:1217]
    yield "full resolution, tiled photographs", tiled, 1
    yield "full resolution, one photograph's R, G and B", [retina[..., i].copy() for i in range(3)], 1
    yield "full resolution, one photograph three times", [tiled[0]] * 3, 1
    yield "512 px, enlarged bilinearly", [cv2.resize(image, (1024, 1024)) for image in small], 1
    for side in (512, 256, 32):
        images = [cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA) for image in small]
        yield f"{side} px, {1024 // side} mirrors per pixel", images, 1024 // side


def measure(name, images, scale):
    def run():
        return prepare_upload(images, Pattern(10_000), scale)

    taken_s = statistics.median(timeit.repeat(run, number=1, repeat=15))
    upload = run()
    shown = decode_image(upload.files[0])[28:1052, 448:1472, ::-1]
    assert np.array_equal(shown, np.dstack(images).repeat(scale, 0).repeat(scale, 1))
    verdict = "met" if taken_s < TARGET_S else "MISSED"
    print(
        f"{name:46} {taken_s * 1e3:5.1f} ms (target {TARGET_S * 1e3:.0f} ms: {verdict}), "
        f"{PEER_S / taken_s:4.1f}x the peer's {PEER_S} s, "
        f"{upload.total_bytes:9,} bytes, {upload.predicted_s:4.1f} s on USB"
    )


if __name__ == "__main__":
    for case in cases():
        measure(*case)
