"""The photographs that two compared sets were made from."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from labcapture.data.imageset import ImageSet, open_set, pair_ids
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import LabError


class SourceImages:
    """It has none if the sets name no source, or if that is gone or has been built again from other images."""

    def __init__(self, sets: Iterable[ImageSet] = ()) -> None:
        self._source: ImageSet | None = None
        self._rows: dict[str, int] = {}
        for one in sets:
            path = one.provenance.details.get("dataset") or one.provenance.details.get("source")
            if path and Path(path).is_dir():
                with suppress(LabError), open_set(path) as source, one:
                    pair_ids(source, one, allow_partial=True, a_is_source=True)
                    self._source, self._rows = source, {name: row for row, name in enumerate(source.ids)}
                return

    def get(self, image_id: str) -> Floats | None:
        if self._source and image_id in self._rows:
            with suppress(LabError), self._source:  # it may have been replaced
                image: Floats = self._source.read([self._rows[image_id]])[0]
                return image
        return None
