"""Reading and writing YAML settings files, with errors that name the line."""

import difflib
import functools
import itertools
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000
_NULL = "tag:yaml.org,2002:null"

Location = tuple[str | int, ...]
Keyword = Annotated[str, AfterValidator(lambda word: word.casefold())]  # one of an open set of choices, in any case
# macOS stores an accent apart from its letter. Paths are not composed, because Linux tells the two forms apart.
Name = Annotated[str, AfterValidator(lambda name: unicodedata.normalize("NFC", name))]


class Settings(BaseModel):
    """A frozen group of settings that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class SettingsFile(Settings):
    """The top level of a file. The default of `version` is the newest format that this release reads."""

    version: int = 1


class SettingsError(InputError):
    """An error at a known line (counted from 1), so that an editor can mark it."""

    def __init__(self, name: str, line: int, cause: str, remedy: str = "") -> None:
        super().__init__(f"{name}, line {line}: {cause}", remedy)
        self.line = line


M = TypeVar("M", bound=BaseModel)


def read_settings(path: Path | str, model: type[M]) -> M:
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a settings file.")
        return parse_settings(path.read_bytes(), model, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def parse_settings(text: str | bytes, model: type[M], name: str = "settings") -> M:
    """Every value reaches the model as text, so `1e-3`, `off` and `0042` mean what their field's type says."""
    lines: dict[Location, int] = {(): 1}
    root = _compose(text, name)
    if not isinstance(root, yaml.MappingNode):
        raise SettingsError(name, 1, "expected lines of the form `key: value`.")
    values = _to_values(root, (), model, lines, name)
    if issubclass(model, SettingsFile):
        _check_version(values.get("version"), model.model_fields["version"].default, name, lines.get(("version",), 1))
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise _explain(error, model, lines, name) from None


def format_settings(settings: BaseModel) -> str:
    values = settings.model_dump(mode="json")
    return yaml.dump(values, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=116)


def write_settings(path: Path, settings: BaseModel) -> None:
    write_atomically(path, format_settings(settings).encode())


class _TextLoader(yaml.CSafeLoader):
    """Recognises only null. Trying every other type on each of a calibration's numbers is slow."""

    yaml_implicit_resolvers = {  # noqa: RUF012 (PyYAML declares it)
        first: [one for one in resolvers if one[0] == _NULL]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def _compose(text: str | bytes, name: str) -> yaml.Node | None:
    try:
        depth = 0
        for event in yaml.parse(text, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH and event.start_mark:
                raise SettingsError(name, event.start_mark.line + 1, f"nested deeper than the limit of {MAX_DEPTH}.")
        root: yaml.Node | None = yaml.compose(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SettingsError(name, line, f"{error.problem}.", "Indent with spaces and write `key: value`.") from None
    except yaml.YAMLError:
        raise InputError(f"{name} is not UTF-8 text.", "Save it as UTF-8.") from None
    return root


def _to_values(node: yaml.Node, at: Location, annotation: object, lines: dict[Location, int], name: str) -> Any:
    """Nested dicts, lists and text. The keys and choices of `annotation` are accepted in any letter case."""
    line = lines.setdefault(at, node.start_mark.line + 1)
    if len(lines) > MAX_VALUES or len(at) > MAX_DEPTH:
        raise SettingsError(name, line, f"its aliases expand past the limit of {MAX_VALUES:,} values.")
    if isinstance(node, yaml.SequenceNode):
        _check_decimal_commas(node, name)
        return [_to_values(item, (*at, index), annotation, lines, name) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        mapping = {}
        for key_node, value in node.value:
            key, key_line = _correct_case(str(key_node.value), annotation), key_node.start_mark.line + 1
            if key in mapping:
                raise SettingsError(name, key_line, f"`{key}` is given twice.", "Keep one.")
            lines[(*at, key)] = key_line
            mapping[key] = _to_values(value, (*at, key), _annotation_of(key, annotation), lines, name)
        return mapping
    return None if node.tag == _NULL else _correct_case(node.value, annotation)


def _check_decimal_commas(node: yaml.SequenceNode, name: str) -> None:
    """`[0,1, 0,25]` is valid YAML for four integers, but two decimal numbers were probably meant."""
    if not all(isinstance(item, yaml.ScalarNode) and re.fullmatch(r"[-+]?\d+", item.value) for item in node.value):
        return
    tight = {b.start_mark.index - a.end_mark.index == 1 for a, b in itertools.pairwise(node.value)}
    if node.flow_style and tight == {True, False}:
        raise SettingsError(name, node.start_mark.line + 1, "this list seems to use decimal commas.", "Use points.")


def _check_version(found: object, newest: int, name: str, line: int) -> None:
    if isinstance(found, str) and re.fullmatch(r"\d+(\.\d+)?", found) and not 1 <= float(found) <= newest:
        cause = f"format version {found}, but the newest that this release reads is {newest}."
        raise SettingsError(name, line, cause, "Install a newer labcapture.")


def _explain(error: ValidationError, root: object, lines: dict[Location, int], name: str) -> SettingsError:
    # A misspelled key also makes the right one missing; the misspelling is the cause.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    at: Location = ()
    for part in problem["loc"]:
        if (*at, part) in lines:
            at = (*at, part)
    key = ".".join(map(str, at))
    if problem["type"] == "extra_forbidden":
        parent = functools.reduce(lambda outer, part: _annotation_of(part, outer), at[:-1], root)
        known = list(_spellings(parent).values())
        nearest = difflib.get_close_matches(str(at[-1]).lower(), known, 1, 0.5)
        remedy = f"Did you mean `{nearest[0]}`?" if nearest else f"The keys here are: {', '.join(known)}."
        return SettingsError(name, lines[at], f"unknown key `{key}`.", remedy if known else "Remove it.")
    if problem["type"] == "missing":
        return SettingsError(name, lines[at], f"`{problem['loc'][-1]}` is missing{f' from `{key}`' if key else ''}.")
    message = str(problem["ctx"]["error"] if problem["type"] == "value_error" else problem["msg"]).rstrip(".")
    if not isinstance(problem["input"], str):
        return SettingsError(name, lines[at], f"`{key}`: {message}." if key else f"{message}.")
    remedy = "Write it with a decimal point." if re.fullmatch(r"[-+]?\d+,\d+.*", problem["input"]) else ""
    return SettingsError(name, lines[at], f"`{key}` is {problem['input'][:60]!r}. {message}.", remedy)


def _correct_case(word: str, annotation: object) -> str:
    return _spellings(annotation).get(word.casefold(), word)


@functools.cache
def _spellings(annotation: object) -> dict[str, str]:
    """The keys of the models in an annotation and the words of its literals, keyed by their lower-case form."""
    words = [word for part in _parts(annotation) for word in getattr(part, "model_fields", [part])]
    return {word.casefold(): word for word in words if isinstance(word, str)}


def _annotation_of(key: str | int, annotation: object) -> object:
    """A field's annotation. The items of a list or a dict share their container's."""
    fields = [getattr(part, "model_fields", {}) for part in _parts(annotation)]
    return next((found[key].annotation for found in fields if key in found), annotation)


def _parts(annotation: object) -> list[object]:
    return [part for argument in get_args(annotation) for part in _parts(argument)] or [annotation]
