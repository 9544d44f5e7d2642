"""Finding the copies of images of which only the digests and thumbnails were kept."""

import numpy as np

from labcapture.data.content import THUMBNAIL_PX, Content
from labcapture_hardware.base.arrays import Array

_MAX_SHARE_OF_DETAIL = 0.6
_MAX_SHARE_OF_SPACING = 0.35
_NEIGHBOURS = 5
_BLOCK = 256


def first_copies(images: Content, known: Content) -> Array:
    """For each of `images`, a row of `known` that shows the same picture, or -1.

    Thumbnails of different pictures can be close: those of stripes and skies have no detail, and those of digits are
    crowded. A near-copy must therefore be much closer than both the size of its detail and its other neighbours.
    """
    order = np.argsort(known.digests)
    rows: Array = order[np.searchsorted(known.digests, images.digests, sorter=order).clip(max=len(known) - 1)]
    rows[known.digests[rows] != images.digests] = -1
    unmatched, others = np.flatnonzero(rows < 0), _unit(known.thumbnails)
    for block in np.split(unmatched, range(_BLOCK, len(unmatched), _BLOCK)):
        thumbnails, lines = _unit(images.thumbnails[block]), np.arange(len(block))
        correlations = thumbnails @ others.T
        nearest = correlations.argmax(axis=1)
        distance = _distance(correlations[lines, nearest])
        close = lines[distance < _MAX_SHARE_OF_DETAIL * _detail(thumbnails)]
        if len(known) >= _NEIGHBOURS:
            spacing = _distance(np.partition(correlations[close], -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS])
            close = close[distance[close] <= _MAX_SHARE_OF_SPACING * spacing]
        rows[block[close]] = nearest[close]
    return rows


def joined(*parts: Content) -> Content:
    """Each different image once."""
    digests = np.concatenate([part.digests for part in parts])
    return Content(digests, np.concatenate([part.thumbnails for part in parts]))[
        np.unique(digests, return_index=True)[1]
    ]


def _unit(thumbnails: Array) -> Array:
    vectors = thumbnails.astype(np.float32)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _distance(correlation: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum(2 - 2 * correlation, 0)))


def _detail(thumbnails: Array) -> Array:
    """What is left after the best fit of rank 2, which describes any gradient or stripes."""
    squares = thumbnails[:, : THUMBNAIL_PX**2].reshape(-1, THUMBNAIL_PX, THUMBNAIL_PX)
    return np.asarray(np.linalg.norm(np.linalg.svd(squares, compute_uv=False)[:, 2:], axis=1))
