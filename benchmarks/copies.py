"""Finding copies: how many changed photographs are found, how many different pictures are merged, and the time.

`python benchmarks/copies.py [COUNT]`. The photographs are those of ../shared/data/coco.
"""

import sys
import time

import cv2
import numpy as np
import scipy.linalg
import skimage.data
from sklearn.datasets import load_digits

from _side_by_side import SHARED_DATA
from labcapture.data.copies import CopyFinder, groups_of
from labcapture.data.images import list_images, read_image
from labcapture.data.likeness import sketch_of
from labcapture.data.pixels import resize, to_dmd_grey

CHANGES = {
    "JPEG quality 40": lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 0),
    "half size": lambda image: resize(image, 128, 128),
    "20% brighter": lambda image: cv2.convertScaleAbs(image, alpha=1.2),
    "5% cut from each side": lambda image: image[13:-13, 13:-13],
    "8% cut from two sides": lambda image: image[20:, 20:],
}


def groups(images):
    return groups_of(images.__getitem__, range(len(images)))


def look_alikes(photographs, rng):
    def black():
        return np.zeros((256, 256), np.uint8)

    rows = scipy.linalg.hadamard(32)
    yield "COCO photographs", photographs
    yield (
        "the same, dark and noisy",
        [image // 40 + rng.poisson(2, image.shape).astype(np.uint8) for image in photographs],
    )
    yield "scikit-learn's digits", list(load_digits().images.astype(np.float32))
    yield "scikit-image's faces", list(skimage.data.lfw_subset()[:100].astype(np.float32))
    yield "numbers as text", [cv2.putText(black(), f"No {n:03}", (20, 140), 0, 2, 255, 3) for n in range(300)]
    yield "dots 3 px apart", [cv2.circle(black(), (99 + 3 * x, 99 + 3 * y), 6, 255, -1) for x, y in np.ndindex(20, 20)]
    yield "Hadamard patterns", [np.kron(np.outer(a, b) > 0, np.ones((8, 8), np.float32)) for a in rows for b in rows]
    yield "diffuser pairs", [read_image(path) for path in list_images(SHARED_DATA / "diffuser-pairs", recursive=True)]


def blend(photographs, rng):
    """A new picture with the statistics of a photograph."""
    parts = []
    for index in rng.integers(len(photographs), size=3):
        top, left = rng.integers(0, 128, 2)
        parts.append(np.rot90(photographs[index][top : top + 128, left : left + 128], rng.integers(4)))
    return resize(np.mean(parts, axis=0).astype(np.uint8), 256, 256)


def main(count):
    rng = np.random.default_rng(0)
    files = list_images(SHARED_DATA / "coco", recursive=True)
    photographs = [resize(to_dmd_grey(read_image(path)), 256, 256) for path in files]
    for name, images in look_alikes(photographs, rng):
        print(f"{name}: {len(images) - len(set(groups(images)))} of {len(images):,} merged")
    for name, change in CHANGES.items():
        originals, copies = np.split(groups([*photographs, *map(change, photographs)]), 2)
        print(f"{name}: {np.mean(originals == copies):.1%} of {len(photographs)} found")
    changes = list(CHANGES.values())
    copies = [changes[index % len(changes)](image) for index, image in enumerate(photographs)]
    with CopyFinder() as finder:
        sketch_s, others = 0.0, count - 2 * len(photographs)
        for index in range(count):
            image = blend(photographs, rng) if index < others else (photographs + copies)[index - others]
            start_s = time.process_time()
            finder.add(sketch_of(image))
            sketch_s += time.process_time() - start_s
        start_s = time.process_time()
        found = finder.groups(range(count))
        search_s = time.process_time() - start_s
    originals, copies = np.split(found[others:], 2)
    print(f"{count:,} images: {sketch_s:.1f} s of CPU time to sketch, {search_s:.1f} s to search")
    print(
        f"  {np.mean(originals == copies):.1%} of the copies found; {others - len(set(found[:others]))} blends merged"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 52_465)
