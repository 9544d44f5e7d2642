"""Which images a model has seen in training, and whether a set's splits overlap. Both go by content, not by name."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from labcapture.data.content import Content
from labcapture.data.copies import SPLIT_OVERLAP, copy_groups, overlap_findings, photographs_of
from labcapture.data.imageset import ImageSet
from labcapture.data.provenance import Provenance
from labcapture.learning.inputs.augmentation import is_sharp
from labcapture.learning.inputs.batches import split_indices
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.models.classifier import INHERITED, Classifier
from labcapture.learning.scoring.recognition import first_copies, joined
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.progress import Progress

SEEN, NAME_SEEN = "seen-in-training", "name-seen-in-training"
_TITLE = "Seen in training"
_FOR_LABELS = "images", "their labels are right more often than those of new images"

_last_source_groups: dict[Hashable, Array] = {}  # a study asks for those of one source at every step


def checked_provenance(images: ImageSet, progress: Progress | None = None) -> Provenance:
    """A set's provenance, with the overlap of its splits as they are now. The manifest may have been edited."""
    provenance = images.provenance
    found = overlap_findings(images.ids, images.splits, groups_of(images, progress))
    # The thumbnails of a derived set show less than its source did, so what was found there still stands.
    kept = without_overlap(provenance) if found or _is_source(images) else provenance
    return kept.model_copy(update={"findings": carried(kept.findings, found)})


def without_overlap(provenance: Provenance) -> Provenance:
    return provenance.model_copy(update={"findings": tuple(f for f in provenance.findings if f.code != SPLIT_OVERLAP)})


def record_training(model: Classifier, loader: BatchLoader, provenance: Provenance, obscured: bool) -> None:
    """Add the `train` and `val` images to what the model has seen, and what bears on them to its card."""
    images, splits, groups, card = loader.images, loader.splits, groups_of(loader.images), model.card
    used = np.concatenate([splits["train"], splits["val"]])
    with_copies = _identities(images)[np.flatnonzero(np.isin(groups, groups[used]))]
    model.seen = joined(*filter(None, [model.seen, with_copies]))
    names = {images.photograph(index) for index in used}
    provenance = provenance.inheriting(card.provenance)
    changes = {
        "photographs": tuple(sorted(names.union(card.photographs))),
        "known_by_name_only": tuple(sorted({*card.known_by_name_only, *(() if images.origin else names)})),
        "obscured": obscured or not is_sharp(images),
        "gain": loader.gain,
    }
    changes |= {name: getattr(provenance, name) for name in INHERITED}
    model.card = card.model_copy(update=changes)


def seen_in_training(model: Classifier, images: ImageSet, rows: Array, scored: bool = True) -> tuple[Finding, ...]:
    """How many of these rows show a picture, or a crop of a photograph, that the model was trained or validated on."""
    seen = np.zeros(len(rows), bool)
    if model.seen:
        identities, groups = _identities(images), groups_of(images)
        copies = np.isin(identities.digests, model.seen.digests)
        if images.origin:  # else these are thumbnails of blurred images, which look alike
            copies[rows] = first_copies(images.origin[rows], model.seen) >= 0
        seen = np.isin(groups[rows], groups[copies])
    names = set(model.card.known_by_name_only if images.origin else model.card.photographs)
    named = np.array([images.photograph(row) in names for row in rows], bool) & ~seen
    findings, images_of, effect = [], *(("test images", "the score is too high") if scored else _FOR_LABELS)
    if count := int(seen.sum()):
        detail = (
            f"{count:,} of the {len(rows):,} {images_of} show a picture or photograph that was used in training or "
            f"validation, so {effect}."
        )
        remedy = "Test on other photographs, and keep the same splits in all sets of one source."
        findings.append(Finding(SEEN, "warning", _TITLE, detail, remedy, value=count, limit=0, unit="images"))
    if count := int(named.sum()):
        detail = (
            f"{count:,} of the {len(rows):,} {images_of} have the name of a photograph that was used in training. The "
            "model or the set does not record its source images, so they cannot be compared. If they are the same, "
            f"{effect}."
        )
        findings.append(Finding(NAME_SEEN, "unclear", _TITLE, detail, value=count, unit="images"))
    return tuple(findings)


def _identities(images: ImageSet) -> Content:
    return images.origin or images.content


def _is_source(images: ImageSet) -> bool:
    return images.provenance.kind == "source" and not images.is_derived


def groups_of(images: ImageSet, progress: Progress | None = None) -> Array:
    """Equal numbers for rows that show the same picture, or crops of one photograph."""
    photographs, identities = photographs_of(images), _identities(images)
    if _is_source(images):
        key = (identities.digests.tobytes(), tuple(photographs))
        groups = _last_source_groups.get(key)
        if groups is None:
            groups = copy_groups(images, progress)
            _last_source_groups.clear()
            _last_source_groups[key] = groups
        return groups
    rows, splits = np.arange(len(images)), split_indices(images, needed=())
    links = [(rows, _first_rows(photographs)), (rows, _first_rows(identities.digests.tolist()))]
    for later, earlier in (("val", "train"), ("test", "train"), ("test", "val")):
        if images.origin and len(splits[later]) and len(splits[earlier]):
            found = first_copies(identities[splits[later]], identities[splits[earlier]])
            links.append((splits[later][found >= 0], splits[earlier][found[found >= 0]]))
    one, other = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(one)), (one, other)), (len(rows), len(rows)))
    return np.asarray(connected_components(graph, directed=False)[1])


def _first_rows(keys: Sequence[Hashable]) -> Array:
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, row) for row, key in enumerate(keys)])
