"""A set's `order.json`: the id and content of each image, by which the manifest's rows find their images."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture.data.content import THUMBNAIL_PX, Content, content_of, digest_of
from labcapture.data.manifest import Manifest
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding

ORDER = "order.json"
UNVERIFIED = "unverified-images"

_RECOGNISED = 0.7  # correlation of a thumbnail with that of the image before a script changed it
_ROTATED = 0.9
_UNCHANGED = 0.98
_CLEARLY = 0.2  # a difference between two correlations


@dataclass(frozen=True)
class Order:
    """The id of each image in `images.npy`, and what is known of its content and of its source image's."""

    ids: list[str]
    content: Content | None = None
    origin: Content | None = None
    findings: tuple[Finding, ...] = ()
    images_removed: bool = False  # so the manifest may have rows without an image


def write_order(images_file: Path, ids: list[str], images: Array, origin: Content | None) -> None:
    # An earlier, even second: any later write changes it, and copies on any file system can keep it.
    written_s = int(images_file.stat().st_mtime) // 2 * 2 - 2
    record = {"ids": ids, "written_s": written_s, "content": content_of(images.__getitem__, len(images)).to_json()}
    if origin is not None:
        if len(origin) != len(ids):
            raise ValueError(f"{len(origin)} source images are given for {len(ids)} rows")
        record["origin"] = origin.to_json()
    images_file.with_name(ORDER).write_text(json.dumps(record), encoding="utf-8")
    os.utime(images_file.with_name(ORDER), (written_s, written_s))


def stamp_images(images_file: Path) -> None:
    """Give the file the time that `write_order` recorded. Windows allows that only once it is no longer mapped."""
    written_s = images_file.with_name(ORDER).stat().st_mtime
    os.utime(images_file, (written_s, written_s))


def read_order(images_file: Path, images: Array, manifest: Manifest, made_here: bool) -> Order:
    """Identify each image, even if the manifest was sorted and a script converted, moved or removed images."""
    path = images_file.with_name(ORDER)
    if not path.exists():
        return _unverified(images, manifest, f"has no {ORDER}") if made_here else _in_file_order(images, manifest)
    try:
        record = json.loads(path.read_bytes())
        ids = [str(name) for name in record["ids"]]
        if "content" not in record:
            return _from_version_1(ids, record["pixels"], images, manifest)
        content = Content.from_json(record["content"])
        origin = Content.from_json(record["origin"]) if "origin" in record else None
        if len(content) != len(ids) or len(origin or content) != len(ids):
            raise ValueError
        untouched = images_file.stat().st_mtime == record["written_s"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged.", "Delete it if no row of the manifest was moved.") from None
    # Two sets written in the same second have the same time, so some images are always checked.
    checked = range(0, len(images), max(len(images) // 64, 1) if untouched else 1)
    if len(images) == len(ids) and all(digest_of(images[row]) == content.digests[row] for row in checked):
        return Order(ids, content, origin)
    return _after_a_script(Order(ids, content, origin), content, images, manifest)


def _after_a_script(stored: Order, before: Content, images: Array, manifest: Manifest) -> Order:
    now, listed = content_of(images.__getitem__, len(images)), manifest.places_in(stored.ids)
    if len(now) > len(before):
        return _after_appending(before, now, listed, images, manifest)
    first = np.arange(len(before)) if len(now) == len(before) else np.sort(listed)
    orders = [order for order in (first, listed) if len(order) == len(now) and order.min() >= 0]
    orders = orders[:1] if len(orders) == 2 and np.array_equal(orders[0], orders[1]) else orders
    # Mirroring a grid of dots gives the same images in another order, so a rotation is ruled out first.
    upright = _upright(before, now, orders)
    is_rotated = _fit(before, upright, orders) > max(_fit(before, now, orders) + _CLEARLY, _ROTATED)
    places = None if is_rotated else _by_digest(before, now, orders)
    places = _by_thumbnail(before, upright if is_rotated else now, orders, manifest) if places is None else places
    if places is not None:
        ids, origin = [stored.ids[place] for place in places], stored.origin[places] if stored.origin else None
        return Order(ids, now, origin, images_removed=len(now) < len(before) and listed.min() >= 0)
    if len(orders) == 2 or (listed.min() < 0 and len(before) == len(now) and _moved(listed)):
        raise _two_readings(manifest)
    return _unverified(images, manifest, "has other images than it was made with")


def _after_appending(before: Content, now: Content, listed: Array, images: Array, manifest: Manifest) -> Order:
    """Nothing is known of the new images, so only the old ones can show that the rows are in the file's order."""
    order, known = _unverified(images, manifest, "has more images than it was made with"), np.flatnonzero(listed >= 0)
    if not before[listed[known]].same_as(now[known]).all():
        raise InputError(
            f"Images were added to {manifest.path.parent}, and its first images are no longer at their rows.",
            f"Put the rows of {manifest.path.name} in the order of the images, and delete {ORDER}.",
        )
    return order


def _unverified(images: Array, manifest: Manifest, reason: str) -> Order:
    detail = f"{manifest.path.parent.name} {reason}, so its rows were matched to its images by position."
    return Order(_in_file_order(images, manifest).ids, findings=(Finding(UNVERIFIED, "unclear", "Images", detail),))


def _by_digest(before: Content, now: Content, orders: list[Array]) -> Array | None:
    for order in orders:
        if np.array_equal(before.digests[order], now.digests):
            return order
    free: dict[int, list[int]] = {}
    for place, digest in enumerate(before.digests.tolist()):
        free.setdefault(digest, []).append(place)
    places = [free[digest].pop(0) for digest in now.digests.tolist() if free.get(digest)]
    return np.array(places) if len(places) == len(now) else None


def _by_thumbnail(before: Content, now: Content, orders: list[Array], manifest: Manifest) -> Array | None:
    """The given order that the thumbnails clearly favour, or else each image's nearest thumbnail."""
    nearest, likeness = _nearest(before, now)
    if np.median(likeness) < _UNCHANGED:
        now = _upright(before, now, orders)
    ranked = sorted(orders, key=lambda order: -before[order].correlation(now).mean())
    fits = [before[order].correlation(now) for order in ranked]
    if np.median(likeness) >= _UNCHANGED and (
        not fits or ((likeness >= _UNCHANGED) & (fits[0] < likeness - _CLEARLY)).any()
    ):
        if len(set(nearest.tolist())) == len(nearest) and likeness.min() >= _RECOGNISED:
            return nearest
        raise InputError(
            f"The images of {manifest.path.parent} were converted and moved, and are too alike to find their rows.",
            f"If the manifest has the order of the images, delete {ORDER}. Otherwise make or copy the set again.",
        )
    if not fits or np.quantile(fits[0], 0.05, method="lower") < _RECOGNISED:
        return None
    if len(fits) == 2 and (fits[0] - fits[1])[ranked[0] != ranked[1]].mean() < 0.02:
        raise _two_readings(manifest)
    return ranked[0]


def _fit(before: Content, now: Content, orders: list[Array]) -> float:
    return max((float(before[order].correlation(now).mean()) for order in orders), default=0)


def _nearest(before: Content, now: Content) -> tuple[Array, Array]:
    known, places = before.thumbnails.astype(np.float32).T, []
    for start in range(0, len(now), 256):
        places.append(abs(now.thumbnails[start : start + 256].astype(np.float32) @ known).argmax(axis=1))
    nearest = np.concatenate(places)
    return nearest, before[nearest].correlation(now)


def _upright(before: Content, now: Content, orders: list[Array]) -> Content:
    """`now` after the flip or rotation that fits one of the orders best."""
    grid = np.arange(THUMBNAIL_PX**2).reshape(THUMBNAIL_PX, THUMBNAIL_PX)
    moves = [np.rot90(side, turns) for side in (grid, grid.T) for turns in range(4)]
    turned = (Content(now.digests, now.thumbnails[:, np.append(move, -1)]) for move in moves)
    return max(turned, key=lambda one: _fit(before, one, orders))


def _from_version_1(ids: list[str], digest: str, images: Array, manifest: Manifest) -> Order:
    """Version 1 has one digest for all images, so it cannot recognise an image that was converted."""
    listed = manifest.places_in(ids)
    if ids == manifest.ids or (len(ids) == len(images) and digest == _sparse_digest(images, np.arange(len(ids)))):
        return Order(ids) if len(ids) == len(images) else _in_file_order(images, manifest)
    moved = len(listed) == len(ids) == len(images) and _moved(listed)
    if moved and (listed.min() < 0 or digest != _sparse_digest(images, np.argsort(listed))):
        raise _two_readings(manifest)
    return _in_file_order(images, manifest)


def _sparse_digest(images: Array, order: Array) -> str:
    digest = hashlib.sha256()
    for start in range(0, len(order), 1024):
        digest.update(images[:, ::16, ::8][order[start : start + 1024]].tobytes())
    return digest.hexdigest()


def _moved(listed: Array) -> bool:
    return bool((np.diff(listed[listed >= 0]) < 0).any())


def _in_file_order(images: Array, manifest: Manifest) -> Order:
    if len(manifest.ids) != len(images):
        cause = f"{manifest.path} has {len(manifest.ids)} rows for {len(images)} images: rows were deleted or added."
        raise InputError(cause, "Restore the manifest. Labels and splits may be edited, but each image keeps its row.")
    return Order(manifest.ids)


def _two_readings(manifest: Manifest) -> InputError:
    return InputError(
        f"The rows of {manifest.path} were moved and the set's images were changed. The images may be in their first "
        "order or in that of the rows, and their content does not show which.",
        f"Put the rows back in the order that {ORDER} lists. If the images were moved with the rows, delete {ORDER}.",
    )
