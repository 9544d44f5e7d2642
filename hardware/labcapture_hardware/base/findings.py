"""The result of one check, as data. Code reads its `code`, `status` and numbers; the texts are only for people."""

from collections.abc import Iterable
from dataclasses import KW_ONLY
from typing import Literal

from pydantic.dataclasses import dataclass

from labcapture_hardware.base.errors import LabError, with_command

Status = Literal["ok", "unclear", "warning", "failed", "skipped"]  # unclear: the measurement cannot tell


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

    @property
    def heading(self) -> str:
        """The title and the status in words, for the window and the reports."""
        words = "cannot tell" if self.status == "unclear" else self.status
        return f"{self.title}: {words}" if self.title else words.capitalize()

    def __str__(self) -> str:
        text = f"{self.status:8}{': '.join(part for part in (self.title, self.detail) if part)}"
        return f"{text}\n{'':8}-> {self.advice}" if self.remedy else text


def status_of(passed: object) -> Status:
    return "ok" if passed else "failed"


def status_within(value: float, uncertainty: float, limit: float) -> Status:
    """Compare a value with an upper limit. Within two standard uncertainties of it, the measurement cannot tell."""
    if value + 2 * uncertainty <= limit:
        return "ok"
    return "failed" if value - 2 * uncertainty > limit else "unclear"


def carried(*groups: Iterable[Finding]) -> tuple[Finding, ...]:
    """The findings that go on to a later result: those that are not ok, each once, without a subclass's plots."""
    plain = (
        Finding(**{name: getattr(finding, name) for name in Finding.__annotations__ if name != "_"})
        for group in groups
        for finding in group
        if finding.status not in ("ok", "skipped")
    )
    return tuple(dict.fromkeys(plain))


def failure(code: str, title: str, error: LabError) -> Finding:
    return Finding(code, "failed", title, error.cause, error.remedy, command=error.command)
