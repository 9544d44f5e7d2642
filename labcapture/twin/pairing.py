"""Checking that captures belong to their sources, for sets that do not record which images they stem from."""

import numpy as np

from labcapture.data.images import resize
from labcapture.runtime.parallel import map_in_threads
from labcapture.twin.model import Twin
from labcapture.twin.pairs import CapturePairs
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_THUMBNAIL_PX = 16
_MIN_TYPICAL_CORRELATION = 0.75
_SURE_CORRELATION = 0.9  # a pair above this is right, whatever else resembles it
_BETTER_MATCH, _OUTLIER = 4, 5  # factors, in the squared and in the plain distance
_NAMED = 5


def refuse_wrong_pairs(twin: Twin, pairs: CapturePairs, progress: Progress) -> None:
    """Thumbnails are compared after subtracting their set's mean, which holds the blur's dark rim and any hot spot."""
    black = resize(twin.black, _THUMBNAIL_PX, _THUMBNAIL_PX)

    def thumbnails(index: int) -> Array:
        source, capture = pairs.read(index)
        return np.array([resize(one, _THUMBNAIL_PX, _THUMBNAIL_PX) - black for one in (twin(source), capture)])

    found = progress.track(map_in_threads(thumbnails, range(len(pairs))), "Checking the pairs", len(pairs))
    images = np.array(list(found), float).reshape(len(pairs), 2, -1).swapaxes(0, 1)
    # The damping keeps the noise of a nearly black image from counting as its content.
    norms = np.linalg.norm(images, axis=2, keepdims=True)
    images /= np.hypot(norms, 0.2 * np.median(norms, axis=1, keepdims=True)) + 1e-30
    predicted, captured = images - images.mean(axis=1, keepdims=True)
    distances = np.linalg.norm(predicted - captured, axis=1)
    predicted, captured = (one / (np.linalg.norm(one, axis=1, keepdims=True) + 1e-30) for one in (predicted, captured))
    correlations = captured @ predicted.T
    own, best = correlations.diagonal(), correlations.max(axis=1)
    sets = f"{pairs.source.path} and {pairs.lab.path}"
    if np.median(own) < _MIN_TYPICAL_CORRELATION:
        cause = f"No blur turns the sources into the captures: {sets} have a top-1 match of {np.mean(own >= best):.0%}."
        raise InputError(
            cause, "Check that the two belong together, share their names and orientation, and are not mostly noise."
        )
    is_outlier = distances > _OUTLIER * np.median(distances)
    wrong = np.flatnonzero((own < _SURE_CORRELATION) & ((1 - own > _BETTER_MATCH * (1 - best)) | is_outlier))
    if len(wrong):
        names = ", ".join(repr(pairs.id(index)) for index in wrong[np.argsort(own[wrong])][:_NAMED])
        cause = f"In {sets}, {len(wrong):,} of {len(pairs):,} captures do not show their source, such as {names}."
        raise InputError(cause, "Images are paired by name. Correct the names, or remove these pairs.")
