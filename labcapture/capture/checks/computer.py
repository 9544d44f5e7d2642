"""Checks of the computer before a night's run: the disk, the folder and sleep."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from labcapture.capture.storage.journal import RESERVE_BYTES
from labcapture_hardware.base.findings import Finding

_NETWORK = ("nfs", "cifs", "smb", "afp", "sshfs", "davfs", "webdav", "gvfs", "rclone", "9p")
_SYNCED = ("onedrive", "dropbox", "google drive", "googledrive", "icloud", "cloudstorage", "nextcloud")


def check_disk(out: Path, needed_bytes: float) -> Finding:
    free = shutil.disk_usage(_existing(out)).free
    detail = f"The frames need {needed_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free."
    if free < 1.02 * needed_bytes + RESERVE_BYTES:
        return Finding("disk-space", "failed", "Disk space", detail, "Free some space, or choose another disk.")
    return Finding("disk-space", "ok", "Disk space", detail)


def check_local(out: Path) -> Finding:
    folder = _existing(out)
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    mount = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    remedy = "Capture to a local disk, and copy the run when it is complete."
    on_share = mount and (any(kind in mount.fstype.lower() for kind in _NETWORK) or "remote" in mount.opts.split(","))
    if on_share or folder.drive.startswith("\\\\"):
        return Finding(
            "run-folder", "failed", "Run folder", f"{out} is on a network drive, where the index is not safe.", remedy
        )
    if any(part.lower().startswith(_SYNCED) for part in out.resolve().parts):
        return Finding(
            "run-folder", "warning", "Run folder", f"{out} seems to be synchronised, which can lock its files.", remedy
        )
    return Finding("run-folder", "ok", "Run folder", "It is on a local disk.")


@contextmanager
def keep_awake(needed: bool) -> Iterator[Finding]:
    """Hold off sleep, screen blanking and the screen saver."""
    if not needed:
        yield Finding("sleep", "skipped", "Sleep", "A simulated bench has no screen to blank.")
        return
    from wakepy import keep

    with keep.presenting(on_fail="pass") as mode:
        if mode.active:
            yield Finding("sleep", "ok", "Sleep", "Sleep and screen blanking are held off.")
        else:
            detail = "This system would not let sleep and screen blanking be held off."
            yield Finding("sleep", "failed", "Sleep", detail, "Turn both off in its settings.")


def _existing(path: Path) -> Path:
    path = path.resolve()
    return next(folder for folder in (path, *path.parents) if folder.exists())
