"""The result of one check, as data. Code reads its `code`, `status` and numbers; the texts are only for people."""

from dataclasses import KW_ONLY
from typing import Literal

from pydantic.dataclasses import dataclass

from labcapture_hardware.base.errors import LabError, with_command

Status = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Finding:
    """`value`, its standard `uncertainty` and its `limit` are all in `unit`. `command` is as in `LabError`."""

    code: str
    status: Status
    title: str = ""
    detail: str = ""
    remedy: str = ""
    _: KW_ONLY
    command: str = ""
    value: float | None = None
    uncertainty: float | None = None
    limit: float | None = None
    unit: str = ""

    @property
    def passed(self) -> bool:
        return self.status != "failed"

    @property
    def advice(self) -> str:
        return with_command(self.remedy, self.command)

    def __str__(self) -> str:
        text = f"{self.status:8}{': '.join(part for part in (self.title, self.detail) if part)}"
        return f"{text}\n{'':8}-> {self.advice}" if self.remedy else text


def status_of(passed: object) -> Status:
    return "ok" if passed else "failed"


def failure(code: str, title: str, error: LabError) -> Finding:
    return Finding(code, "failed", title, error.cause, error.remedy, command=error.command)
