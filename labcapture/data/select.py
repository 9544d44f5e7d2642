"""`dataset select`: some images of a set as a new set, which later steps accept beside its parent."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import xxhash

from labcapture.data.build import BuildSummary, count_splits
from labcapture.data.content import ids_fingerprint
from labcapture.data.imageset import ImageSet, StoredSet, closing_sets, create_set, open_set
from labcapture.data.lab_record import flat_files
from labcapture.data.labelled import classes_of
from labcapture.data.manifest import column_named
from labcapture.data.pixels import to_unit
from labcapture.data.splits import known_split, level_rows
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_LISTED_VALUES = 20


@closing_sets()
def select_set(
    dataset: Path | str,
    out: Path | str,
    *,
    split: str | Sequence[str] = (),
    label: str | Sequence[str] = (),
    limit: int | None = None,
    equal: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> BuildSummary:
    """Copy the images that `choose_rows` gives into a new set of the same kind, with the same record and findings."""
    out, progress, images = Path(out), progress or Progress(), open_set(dataset)
    images.refuse_images_in(out)
    images.check_depth()
    chosen = choose_rows(images, split, label, limit, equal, seed)
    rows = [images.rows(index) for index in chosen]
    whole, part = ids_fingerprint(images.ids), ids_fingerprint(row["id"] for row in rows)
    parent = images.provenance
    asked = [*_as_list(split), *_as_list(label)[:_LISTED_VALUES], *[f"seed {seed}"] * bool(limit)]
    words = f"{len(rows):,} of the {len(images):,} images of {images.path.resolve().name}"
    words += f" ({', '.join(asked)})" * bool(asked)
    level, whole_level = (_mean_level(images, rows) for rows in (chosen, range(len(images))))
    own = {
        "relative_level": (parent.relative_level or 1) * level / whole_level if level > 0 < whole_level else None,
        "selected_from": parent.selected_from | ({} if part == whole else {part: whole}),
        "details": parent.details | {"selected": words},
    }
    first, origin = images.raw(chosen[0]), images.origin[chosen] if images.is_derived and images.origin else None
    dtype = images.dtype if isinstance(images, StoredSet) else first.dtype
    provenance, files = parent.model_copy(update=own), flat_files(images.path)
    with create_set(out, rows, first.shape, dtype, provenance, overwrite, [dataset], origin, files) as copies:
        for place, image in enumerate(progress.track(map_in_threads(images.raw, chosen), "Copying", len(chosen))):
            if (image.shape, image.dtype) != (first.shape, first.dtype):
                cause = f"{rows[0]['id']!r} and {rows[place]['id']!r} in {dataset} differ in size, colour or depth."
                raise InputError(cause, "Build an image set from the folder first.", "labcapture dataset folder")
            copies[place] = image
    notes = [f"They are {words}.", *[f"That is all that match, and fewer than {limit}."] * (len(rows) < (limit or 0))]
    labels = len({row["label"] for row in rows} - {""})
    return BuildSummary(out, count_splits([row["split"] for row in rows]), labels, [], notes, parent.findings)


def choose_rows(
    images: ImageSet,
    split: str | Sequence[str] = (),
    label: str | Sequence[str] = (),
    limit: int | None = None,
    equal: bool = False,
    seed: int = 0,
) -> list[int]:
    """The rows in any of the splits that have the labels, each given as `VALUE` or `COLUMN=VALUE`.

    A row needs one of the values of every column that is named. `limit` keeps the shares of the splits, and those of
    the labels in each, unless `equal` asks for as many of each label. The draw depends only on the seed and the rows'
    text, so it is the same in a source set and in its complete capture.
    """
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be at least 1 image, not {limit}.")
    if equal and limit is None:
        raise InputError("Equal numbers of each label need a limit.", "Give the number of images.", "--limit")
    wanted: dict[str, set[str]] = {}
    for column, value in [*(("split", known_split(name)) for name in _as_list(split)), *_conditions(images, label)]:
        wanted.setdefault(column, set()).add(value)
    rows = list(range(len(images)))
    for column, allowed in wanted.items():
        cells = images.column(column)
        if absent := allowed.difference(cells):
            value, values = min(absent), classes_of(cells)
            listed = ", ".join(values[:_LISTED_VALUES]) + ", ..." * (len(values) > _LISTED_VALUES)
            raise InputError(f"No image of {images.path} has the {column} {value!r}.", f"It has {listed or 'none'}.")
        rows = [row for row in rows if cells[row] in allowed]
    if not rows:
        raise InputError(f"No image of {images.path} meets the conditions on {' and '.join(wanted)} together.")
    if limit is None or limit >= len(rows):
        return rows
    # The labels to balance are those of the columns that were named.
    columns = [images.column(name) for name in sorted(wanted.keys() - {"split"}) or ["label"]]
    return _draw(images, rows, lambda row: repr([cells[row] for cells in columns]), limit, equal, seed)


def _conditions(images: ImageSet, labels: str | Sequence[str]) -> Iterable[tuple[str, str]]:
    whole_labels = set(images.labels)
    for text in _as_list(labels):
        column, is_named, value = text.partition("=")
        if is_named and text not in whole_labels:
            yield column_named(column, images.columns, images.path), value.strip()
        else:
            yield "label", text.strip()


def _draw(
    images: ImageSet, rows: list[int], label_of: Callable[[int], str], limit: int, equal: bool, seed: int
) -> list[int]:
    def chance(text: str) -> float:
        return xxhash.xxh3_64_intdigest(f"{seed} {text}".encode()) / 2**64

    rows, splits, chosen = sorted(rows, key=lambda row: chance(images.ids[row])), images.splits, []
    of_rows = [splits[row] for row in rows]
    # Starting at 0 gives every split an image before any gets a second.
    for name, count in Counter(of_rows[place] for place in _spread(of_rows, limit, lambda _: 0.0)).items():
        members = [row for row in rows if splits[row] == name]
        chosen += [members[place] for place in _spread([name + label_of(row) for row in members], count, chance, equal)]
    return sorted(chosen)


def _spread(groups: list[str], count: int, start: Callable[[str], float], equal: bool = False) -> list[int]:
    """`count` places, the first ones of each group. Each group's members lie evenly on one line, from its `start`."""
    sizes, seen, positions = Counter(groups), Counter[str](), []
    for group in groups:
        positions.append((seen[group] + start(group)) / (1 if equal else sizes[group]))
        seen[group] += 1
    return sorted(range(len(groups)), key=positions.__getitem__)[:count]


def _mean_level(images: ImageSet, rows: Sequence[int]) -> float:
    splits = images.splits
    sample = (rows[place] for place in level_rows([splits[row] for row in rows]))
    return float(np.mean([to_unit(image).mean() for image in map_in_threads(images.raw, sample)]))


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))
