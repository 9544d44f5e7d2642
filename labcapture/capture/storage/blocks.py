"""Raw frames on disk: one ImageJ TIFF stack for each block."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tifffile

from labcapture.capture.storage.index import Block, Capture, DamagedRun
from labcapture_hardware.base.arrays import Words
from labcapture_hardware.base.files import atomic_file

FOLDER = "frames"


def block_path(run: Path, number: int) -> Path:
    return run / FOLDER / f"block-{number:06d}.tif"


def write_block(run: Path, number: int, pages: list[Words], captures: list[Capture]) -> Block:
    """Write, sync and rename. The stack also holds its index rows, from which a lost index can be rebuilt."""
    rows = [list(capture) for capture in captures]
    sha256 = _checksum(pages)
    info = json.dumps({"sha256": sha256, "captures": rows, "captures_sha256": _checksum_rows(rows)})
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


def read_block(run: Path, block: Block, verify: bool = True) -> Words:
    """The (pages, height, width) frames, mapped read-only."""
    check_size(run, block)
    path = block_path(run, block.number)
    try:
        pages = _map(path)
    except OSError:
        raise
    except Exception as error:  # a damaged header raises errors of many kinds
        raise DamagedRun(f"The header of the block {path} is damaged.", run) from error
    if verify and _checksum(pages) != block.sha256:
        raise DamagedRun(f"The block {path} does not match its checksum.", run)
    return pages


def read_intact_rows(path: Path) -> tuple[Block, list[Capture]] | None:
    """The index rows stored inside a block, or None if any part of it is damaged."""
    try:
        with tifffile.TiffFile(path) as tiff:
            info = json.loads((tiff.imagej_metadata or {})["Info"])
        if _checksum(_map(path)) != info["sha256"] or _checksum_rows(info["captures"]) != info["captures_sha256"]:
            return None
    except Exception:  # as in `read_block`
        return None
    captures = [Capture(*row) for row in info["captures"]]
    return Block(captures[0].block, path.stat().st_size, info["sha256"]), captures


def _map(path: Path) -> Words:
    pages: Words = np.asarray(tifffile.memmap(path, mode="r"))
    return pages.reshape(-1, *pages.shape[-2:])


def _checksum(pages: Iterable[Words]) -> str:
    digest = hashlib.sha256()
    for page in pages:
        digest.update(np.ascontiguousarray(page).data)
    return digest.hexdigest()


def _checksum_rows(rows: object) -> str:
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()
