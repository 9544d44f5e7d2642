"""Checking that captures belong to their sources, for sets that do not record which images they stem from."""

from collections.abc import Callable

import numpy as np

from labcapture.data.pixels import resize, to_grey
from labcapture.optics.blur import Blur
from labcapture.runtime.parallel import map_in_threads
from labcapture.twin.fitting.psf_fit import PsfFit
from labcapture.twin.model import Twin
from labcapture.twin.pairs import CapturePairs
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_THUMBNAIL_PX = 16
_MIN_TYPICAL_CORRELATION, _SURE_ORIENTATION = 0.8, 0.99
_SURE_CORRELATION = 0.9  # a pair above this is right, whatever else resembles it
_BETTER_MATCH, _OUTLIER = 4, 5  # factors, in the squared and in the plain distance
_NAMED = 5
_ORIENTATION_PAIRS, _ORIENTATION_STEPS = 32, 12
_ORIENTATIONS: dict[str, Callable[[Array], Array]] = {
    "": lambda images: images,
    "rotated by 180°": lambda images: images[:, ::-1, ::-1],
    "mirrored left to right": lambda images: images[:, :, ::-1],
    "mirrored top to bottom": lambda images: images[:, ::-1],
    "rotated anticlockwise by 90°": lambda images: np.rot90(images, 1, (1, 2)),
    "rotated clockwise by 90°": lambda images: np.rot90(images, -1, (1, 2)),
    "transposed": lambda images: images.swapaxes(1, 2),
    "transposed and rotated by 180°": lambda images: images.swapaxes(1, 2)[:, ::-1, ::-1],
}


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
    if np.median(own) < _SURE_ORIENTATION and not pairs.halo_px and (turned := _better_orientation(pairs, progress)):
        cause = f"The captures in {pairs.lab.path} fit their sources far better when they are {turned}."
        raise InputError(cause, "A twin needs upright captures. Turn the files, or import and process them as a run.")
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


def _better_orientation(pairs: CapturePairs, progress: Progress) -> str:
    """What must be done to the captures to halve the error of a plain blur, or nothing."""
    shape, count = (_THUMBNAIL_PX, _THUMBNAIL_PX), min(len(pairs), _ORIENTATION_PAIRS)
    images = np.array([[resize(to_grey(one), *shape) for one in pairs.read(index)] for index in range(count)])
    sources, captures = (images - images.mean(axis=0)).swapaxes(0, 1)
    reach = _THUMBNAIL_PX - 1
    fit = PsfFit(sources.__getitem__, count, np.ones(shape, np.float32), (reach, reach), 0.01 * float(sources.var()))
    errors = {}
    for name, turn in _ORIENTATIONS.items():
        change = fit.change(turn(captures), np.zeros((2 * reach + 1,) * 2, np.float32), _ORIENTATION_STEPS, progress)
        errors[name] = float(np.square(list(map(Blur(change.best, shape), sources)) - turn(captures)).sum())
    best = min(errors, key=errors.__getitem__)
    return best if errors[best] < errors[""] / 2 else ""
