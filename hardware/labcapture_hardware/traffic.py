"""What passes between a driver and its device, for `doctor`'s report. Nothing is kept unless someone listens."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

T = TypeVar("T")
Listener = Callable[[str, str], None]

_MAX_ITEMS = 16
_QUERIES = ("IsValid", "IsReadable", "IsWritable", "IsGrabbing", "IsCameraDeviceRemoved")  # answered by the host
_listeners: list[Listener] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """`listener` gets a device's name and one line, on any thread."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def note(device: str, line: Callable[[], str]) -> None:
    """`line` is called only if someone listens. It must hold no pixels."""
    for listener in tuple(_listeners):
        listener(device, line())


def traced(target: T, device: str, name: str = "") -> T:
    """While someone listens, a stand-in that notes each use of `target`'s attributes. Otherwise `target` itself."""
    return cast(T, _Traced(target, device, f"{name}." if name else "")) if _listeners else target


def brief(value: object) -> str:
    """Like `repr`, but of an array or a long sequence only the size."""
    if isinstance(value, np.ndarray):
        return f"<{value.dtype} array {value.shape}>"
    if dataclasses.is_dataclass(value):
        fields = ", ".join(f"{field.name}={brief(getattr(value, field.name))}" for field in dataclasses.fields(value))
        return f"{type(value).__name__}({fields})"
    if isinstance(value, list | tuple | bytes) and len(value) > _MAX_ITEMS:
        return f"<{len(value)} items>"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(brief, value))}]"
    return f"<{type(value).__name__}>" if callable(value) or " at 0x" in repr(value) else repr(value)


class _Traced:
    def __init__(self, target: object, device: str, prefix: str) -> None:
        vars(self).update(_target=target, _device=device, _prefix=prefix)

    def __enter__(self) -> "_Traced":
        self._run("open()", self._target.__enter__)
        return self

    def __exit__(self, *exception: object) -> None:
        self._run("close()", partial(self._target.__exit__, *exception))

    def __getattr__(self, name: str) -> Any:
        if name in _QUERIES:
            return getattr(self._target, name)
        if callable(getattr(type(self._target), name, None)):
            return partial(self._call, name)
        return self._run(name, partial(getattr, self._target, name))

    def __setattr__(self, name: str, value: object) -> None:
        self._run(f"{name} = {brief(value)}", partial(setattr, self._target, name, value))

    def _call(self, name: str, *arguments: object, **options: object) -> Any:
        text = ", ".join([*map(brief, arguments), *(f"{key}={brief(value)}" for key, value in options.items())])
        return self._run(f"{name}({text})", partial(getattr(self._target, name), *arguments, **options))

    def _run(self, text: str, action: Callable[[], object]) -> Any:
        try:
            result = action()
        except Exception as error:
            note(self._device, partial("{}{} raised {!r}".format, self._prefix, text, error))
            raise
        shown = result is not None and result is not self._target
        note(self._device, lambda: f"{self._prefix}{text}{f' -> {brief(result)}' if shown else ''}")
        return result
