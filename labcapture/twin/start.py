"""The simulation that a fit starts from, and that its scores and causes are measured against."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from labcapture.data.imageset import ImageSet, describe_shape, open_set, pair_ids
from labcapture.data.pixels import resize, to_grey
from labcapture.optics.design import Design
from labcapture.optics.psf_source import DesignPsf
from labcapture.optics.render import renderer
from labcapture.twin.pairs import CapturePairs
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress


@dataclass(frozen=True)
class Start:
    name: str
    image: Callable[[str, Array], Floats]  # from a pair's id and its source
    is_like_lab: bool  # whether it has the orientation and illumination that were measured for the lab set
    is_users: bool = True  # False if `simulate` cannot make it


def from_design(design: Design, name: str, lab_set: ImageSet, progress: Progress) -> Start:
    """What `simulate --design --like` gives, or without `--like` for captures that have no record of their bench."""
    lab = lab_set.provenance.lab
    render = renderer(DesignPsf(design, name, lab, progress), lab_set, grey=True)
    described = f"the design ({name}){' simulated like the lab set' if lab else ''}"
    return Start(described, lambda _, source: resize(render(to_grey(source)), *lab_set.shape[:2]), lab is not None)


def from_set(path: Path | str, pairs: CapturePairs) -> tuple[Start, str]:
    """A simulation of all these pairs, and its fingerprint."""
    images = open_set(path)
    if images.provenance.kind == "lab":
        raise InputError(f"{path} contains captures, not a simulation.")
    pair_ids(pairs.source, images, True, a_is_source=True)
    rows = {name: row for row, name in enumerate(images.ids)}
    if missing := [name for name in map(pairs.id, range(len(pairs))) if name not in rows]:
        cause = f"{path} lacks {len(missing):,} of the pairs, such as {missing[0]!r}."
        raise InputError(cause, "Simulate the whole source set.")
    if images.shape[:2] != pairs.lab.shape[:2]:
        simulated, captured = describe_shape(images.shape), describe_shape(pairs.lab.shape)
        cause = f"The images in {path} are {simulated}, and the captures are {captured}."
        raise InputError(cause, "Simulate like the lab set.", "labcapture simulate --like")
    is_like_lab = images.provenance.lab is not None
    start = Start(f"the simulation {path}", lambda name, _: to_grey(images.finite(rows[name])), is_like_lab)
    return start, images.content.fingerprint
