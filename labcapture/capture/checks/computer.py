"""Checks of the computer before a long run: the disk, the folder and sleep."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil

from labcapture.capture.storage.writer import RESERVE_BYTES
from labcapture_hardware.base.findings import Finding, status_of

_NETWORK = ("nfs", "cifs", "smb", "afp", "sshfs", "davfs", "webdav", "gvfs", "rclone", "9p")
_SYNCED = ("onedrive", "dropbox", "google drive", "googledrive", "icloud", "cloudstorage", "nextcloud")


def check_disk(out: Path, frame_bytes: float) -> Finding:
    free_gb, needed_gb = shutil.disk_usage(_existing(out)).free / 1e9, (1.02 * frame_bytes + RESERVE_BYTES) / 1e9
    detail = f"The frames need {frame_bytes / 1e9:,.1f} GB, and {free_gb:,.1f} GB are free."
    status = status_of(free_gb >= needed_gb)
    remedy = "" if status == "ok" else "Free some space, or choose another disk."
    return Finding("disk-space", status, "Disk space", detail, remedy, value=free_gb, limit=needed_gb, unit="GB")


def check_local(out: Path) -> Finding:
    folder, finding = _existing(out), partial(Finding, "run-folder", title="Run folder")
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    mount = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    remedy = "Capture to a local disk, and copy the run when it is complete."
    on_share = mount and (any(kind in mount.fstype.lower() for kind in _NETWORK) or "remote" in mount.opts.split(","))
    if on_share or folder.drive.startswith("\\\\"):
        return finding("failed", detail=f"{out} is on a network drive, where the index is not safe.", remedy=remedy)
    if any(part.lower().startswith(_SYNCED) for part in out.resolve().parts):
        return finding("warning", detail=f"{out} seems to be synchronised, which can lock its files.", remedy=remedy)
    return finding("ok", detail="It is on a local disk.")


@contextmanager
def keep_awake(needed: bool) -> Iterator[Finding]:
    """Prevent sleep, screen blanking and the screen saver."""
    if not needed:
        yield Finding("sleep", "skipped", "Sleep", "A simulated bench has no screen that could turn off.")
        return
    from wakepy import keep

    with keep.presenting(on_fail="pass") as mode:
        if mode.active:
            yield Finding("sleep", "ok", "Sleep", "Sleep and screen blanking are prevented.")
        else:
            detail = "Sleep and screen blanking cannot be prevented on this computer."
            yield Finding("sleep", "failed", "Sleep", detail, "Turn both off in the system settings.")


def _existing(path: Path) -> Path:
    path = path.resolve()
    return next(folder for folder in (path, *path.parents) if folder.exists())
