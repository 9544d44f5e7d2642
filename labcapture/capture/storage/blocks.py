"""Raw frames on disk: one ImageJ TIFF stack for each block."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
import xxhash

from labcapture.capture.storage.index import Block, Capture, DamagedRun
from labcapture_hardware.base.arrays import Words
from labcapture_hardware.base.files import atomic_file

FOLDER = "frames"


def block_path(run: Path, number: int) -> Path:
    return run / FOLDER / f"block-{number:06d}.tif"


def write_block(run: Path, number: int, pages: list[Words], captures: list[Capture]) -> Block:
    """Write, sync and rename. The stack also holds its index rows, from which a lost index can be rebuilt."""
    rows = [list(capture) for capture in captures]
    sha256, xxh3 = _checksums(pages)
    info = json.dumps({"sha256": sha256, "xxh3_128": xxh3, "captures": rows, "captures_sha256": _checksum_rows(rows)})
    path = block_path(run, number)
    with atomic_file(path) as file:
        tifffile.imwrite(
            file,
            iter(pages),
            shape=(len(pages), *pages[0].shape),
            dtype=np.uint16,
            imagej=True,
            metadata={"axes": "TYX", "Info": info, "Labels": [capture.id for capture in captures]},
        )
    return Block(number, path.stat().st_size, sha256)


def check_size(run: Path, block: Block) -> None:
    path = block_path(run, block.number)
    if not path.is_file():
        raise DamagedRun(f"The block {path} is missing.", run)
    if path.stat().st_size != block.file_bytes:
        raise DamagedRun(f"The block {path} is truncated or altered: it should hold {block.file_bytes:,} bytes.", run)


def read_pages(run: Path, block: Block, captures: Iterable[Capture] = ()) -> Iterator[Words]:
    """Yield a block's frames, and raise `DamagedRun` after the last if they do not match its checksum.

    `captures` are index rows, which must be those stored in the block. Files are read and never mapped, since Windows
    cannot move a mapped file.
    """
    check_size(run, block)
    path = block_path(run, block.number)
    layout = _read_layout(path, run)
    quick = layout.xxh3 and layout.sha256 == block.sha256  # SHA-256 would be a third of the time of `process`
    digest = xxhash.xxh3_128() if quick else hashlib.sha256()
    if layout.captures and not set(captures) <= set(layout.captures):
        raise DamagedRun(f"The index and the block {path} disagree about the images in that block.", run)
    for page in _pages(path, layout, range(layout.pages)):
        digest.update(page.data)
        yield page
    if digest.hexdigest() != (layout.xxh3 if quick else block.sha256):
        raise DamagedRun(f"The block {path} does not match its checksum.", run)


def read_block(run: Path, block: Block) -> Words:
    """The (pages, height, width) frames."""
    return np.array(list(read_pages(run, block)))


def uncache_block(run: Path, block: Block) -> None:
    """Let the system reuse the memory in which it has cached the block. Only Linux can be told this."""
    if hasattr(os, "posix_fadvise"):
        with block_path(run, block.number).open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sample_pages(run: Path, block: Block, pages: Iterable[int]) -> list[Words]:
    """Some frames of a block, without its checksum."""
    check_size(run, block)
    path = block_path(run, block.number)
    return list(_pages(path, _read_layout(path, run), pages))


def read_intact_rows(path: Path) -> tuple[Block, list[Capture]] | None:
    """The index rows stored inside a block, or None if any part of it is damaged or it has another block's name."""
    run = path.parents[1]
    try:
        layout = _read_layout(path, run)
        if not layout.captures or block_path(run, layout.captures[0].block) != path:
            return None
        sha256, xxh3 = _checksums(_pages(path, layout, range(layout.pages)))
    except DamagedRun:
        return None
    intact = sha256 == layout.sha256 and layout.xxh3 in ("", xxh3)
    return (Block(layout.captures[0].block, path.stat().st_size, layout.sha256), layout.captures) if intact else None


class _Layout(NamedTuple):
    offset: int
    pages: int
    shape: tuple[int, ...]
    sha256: str
    xxh3: str  # empty in version 1
    captures: list[Capture]  # empty if they do not match their own checksum


def _read_layout(path: Path, run: Path) -> _Layout:
    with path.open("rb") as file:
        try:
            with tifffile.TiffFile(file) as tiff:
                series, text = tiff.series[0], (tiff.imagej_metadata or {}).get("Info", "")
                offset, shape, dtype = series.dataoffset, series.shape, series.dtype
            if offset is None or dtype != np.uint16 or offset + 2 * math.prod(shape) > path.stat().st_size:
                raise ValueError("its pages are not where it says")
        except Exception as error:  # a damaged header raises errors of many kinds
            raise DamagedRun(f"The header of the block {path} is damaged.", run) from error
    layout = _Layout(offset, math.prod(shape[:-2]), shape[-2:], "", "", [])
    with suppress(ValueError, KeyError, TypeError):
        info = json.loads(text)
        if _checksum_rows(info["captures"]) == info["captures_sha256"]:
            captures = [Capture(*row) for row in info["captures"]]
            return layout._replace(sha256=info["sha256"], xxh3=info.get("xxh3_128", ""), captures=captures)
    return layout


def _pages(path: Path, layout: _Layout, pages: Iterable[int]) -> Iterator[Words]:
    with path.open("rb") as file:
        for number in pages:
            page = np.empty(layout.shape, np.uint16)
            file.seek(layout.offset + number * page.nbytes)
            if file.readinto(page.data) < page.nbytes:
                raise DamagedRun(f"The block {path} is truncated.", path.parents[1])
            yield page


def _checksums(pages: Iterable[Words]) -> tuple[str, str]:
    sha256, xxh3 = hashlib.sha256(), xxhash.xxh3_128()
    for page in map(np.ascontiguousarray, pages):
        sha256.update(page.data)
        xxh3.update(page.data)
    return sha256.hexdigest(), xxh3.hexdigest()


def _checksum_rows(rows: object) -> str:
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()
