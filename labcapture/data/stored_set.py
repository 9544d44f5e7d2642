"""An image set in labcapture's own format."""

from functools import cached_property
from pathlib import Path

import numpy as np

from labcapture.data.base_set import ImageSet, Indices, Shape, file_stamp, refuse_too_many, replaced
from labcapture.data.content import digest_of
from labcapture.data.images_file import map_images
from labcapture.data.manifest import MANIFEST, check_ids, read_manifest
from labcapture.data.order import ORDER, read_order
from labcapture.data.pixels import to_unit
from labcapture.data.provenance import read_provenance
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.findings import Finding, carried

MARKER = "set.yaml"
IMAGES = "images.npy"


class StoredSet(ImageSet):
    """A set in labcapture's own format. An image whose row was deleted from the manifest is left out."""

    def __init__(self, path: Path) -> None:
        provenance = read_provenance(path / MARKER)
        self._file, self._stamp = path.absolute() / IMAGES, file_stamp(path / IMAGES)
        self._stored = map_images(self._file)
        self._sampled, self.dtype = _sampled(self._stored), self._stored.dtype
        refuse_too_many(len(self._stored), path)
        manifest = read_manifest(path / MANIFEST)
        order = read_order(path / IMAGES, self._stored, manifest, made_here=provenance.created is not None)
        remedy = f"Restore the ids, which {ORDER} lists. If you renamed them and moved no row, delete {ORDER}."
        rows = manifest.rows_for(order.ids, remedy, other_rows=order.images_removed)
        self._places, self._shape = np.flatnonzero(rows >= 0), tuple(self._stored.shape[1:])
        columns = manifest.select([order.ids[place] for place in self._places.tolist()], rows[self._places])
        check_ids(columns["id"], manifest.path)
        findings = list(order.findings)
        if left_out := len(order.ids) + len(manifest.ids) - 2 * len(self._places):
            detail = f"{left_out:,} images of {path.name} are left out, since their row or their pixels were deleted."
            findings.append(Finding("images-left-out", "warning", "Images", detail, value=left_out, unit="images"))
        super().__init__(
            path, columns, provenance.model_copy(update={"findings": carried(provenance.findings, findings)})
        )
        if order.content:
            self.content = order.content[self._places]
        self._recorded_origin = order.origin[self._places] if order.origin else None

    @property
    def images(self) -> Array:
        """All images as they are stored. It is a read-only memory map, unless images are left out."""
        return self._stored if len(self._places) == len(self._stored) else self._stored[self._places]

    @property
    def shape(self) -> Shape:
        return self._shape

    def raw(self, index: int) -> Array:
        image: Array = self._stored[self._places[index]]
        return image if image.dtype.kind == "u" else to_unit(image)

    def read(self, indices: Indices) -> Floats:
        return to_unit(self._stored[self._places[np.asarray(indices, dtype=np.intp)]])

    def close(self) -> None:
        vars(self).pop("_stored", None)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_stored"}

    @cached_property
    def _stored(self) -> Array:
        if file_stamp(self._file) != self._stamp or _sampled(images := map_images(self._file)) != self._sampled:
            raise replaced(self.path)
        return images


def _sampled(images: Array) -> list[int]:
    """Sets that are written within two seconds of each other can have the same stamp."""
    return [digest_of(image) for image in images[:: len(images) // 4 + 1]]
