"""Settings files: YAML in, a checked pydantic model out, and errors that name the line to change.

The schema decides what a value means, not YAML's own rules, by which `no` is false and `12:00` is 720.
"""

import difflib
import os
import re
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from climapred import limits
from climapred.errors import SettingsError, unknown

Schema = TypeVar("Schema", bound=pydantic.BaseModel)
Place = tuple[Any, ...]
Kinds = list[Any]

# An alias repeats what it names, so a small file can stand for a vast number of values.
MAX_VALUES = 100_000
_BLANK = ("", "~", "null")
_NEEDS = {
    "string": "text",
    "path": "a path",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list, such as [a, b]",
    "tuple": "a list, such as [a, b]",
    "dict": "indented `key: value` lines",
    "model": "indented `key: value` lines",
}


def read(path: str | os.PathLike[str], schema: type[Schema]) -> Schema:
    """Read a YAML file into `schema`. A field that takes text gets it as typed, be it `2018` or `12:00`."""
    reading = _Reading(str(path))
    try:
        root = yaml.compose(_text(path), yaml.BaseLoader)
        mapping = {} if root is None else reading.value(root, (), [schema])
    except yaml.MarkedYAMLError as error:
        marks = [mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark]
        raise SettingsError(
            f"{path}, line {' to '.join(map(str, sorted(set(marks))))}: this is not YAML ({error.problem}). "
            "Do not mix tabs with spaces, put a space after each colon, and put 'single quotes' round a "
            "value that holds : * # or \\."
        ) from error
    except RecursionError as error:
        raise SettingsError(f"{path} is nested without end. Write the settings out plainly.") from error
    if not isinstance(mapping, dict):
        raise SettingsError(f"{path} must hold `key: value` lines, with a space after each colon.")
    return _validate(mapping, schema, str(path), reading.lines)


def check(mapping: Mapping[str, Any], schema: type[Schema], origin: str) -> Schema:
    """Check `mapping` against `schema`. Messages name `origin` as the place to look."""
    return _validate(_conform(mapping, [schema]), schema, origin, {})


def _text(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(limits.SETTINGS_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Give the path of a YAML file.") from error
    if len(content) > limits.SETTINGS_BYTES:
        raise SettingsError(
            f"{path} is larger than the {limits.SETTINGS_BYTES:,} bytes that a settings file may hold. "
            "Check that it is the YAML file."
        )
    try:
        text = yaml.reader.Reader(content).prefix(len(content)).rstrip("\0")
    except yaml.YAMLError as error:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.") from error
    if not text.strip("\ufeff \r\n"):
        raise SettingsError(f"{path} is empty. Check that it was saved.")
    # Editors and web pages put in tabs and no-break spaces, which look like spaces but are none to YAML.
    return text.replace("\xa0", " ").expandtabs()


class _Reading:
    """Turns a file's nodes into plain values, and notes the line of each."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.lines: dict[Place, int] = {}

    def value(self, node: yaml.Node, place: Place, kinds: Kinds) -> Any:
        self.lines.setdefault(place, node.start_mark.line + 1)
        if len(self.lines) > MAX_VALUES:
            raise SettingsError(f"{self.origin} holds more than {MAX_VALUES:,} values, which is the limit.")
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*place, index), kinds) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place, kinds)
        style = getattr(node, "style", None)
        if style == '"' and re.search(r"[\x00-\x1f\x85\xa0\u2028\u2029]", node.value):
            raise self._refusal(
                node, "in double quotes, a backslash is no part of a path. Use 'single' ones."
            )
        return _conform(node.value if style else _meaning(node.value, kinds), kinds)

    def _mapping(self, node: yaml.MappingNode, place: Place, kinds: Kinds) -> dict[str, Any]:
        mapping, fields = {}, _fields(kinds)
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._refusal(key, "a key must be a plain name. Put the value in quotes.")
            spelt = re.sub("[- ]", "_", key.value.lower())  # `max-time`, as the flag has it
            name = spelt if spelt in fields else key.value
            if name in mapping:
                raise self._refusal(key, f"{name!r} is set twice. Keep one.")
            self.lines[*place, name] = key.start_mark.line + 1
            mapping[name] = self.value(value, (*place, name), _inside(kinds, name))
        return mapping

    def _refusal(self, node: yaml.Node, cause: str) -> SettingsError:
        return SettingsError(f"{self.origin}, line {node.start_mark.line + 1}: {cause}")


def _meaning(text: str, kinds: Kinds) -> Any:
    """What an unquoted word stands for in a field of these kinds."""
    word, choices = text.lower(), _choices(kinds)
    has_switch = any(choice is False for choice in choices)
    if word in _BLANK:  # a section or a list whose lines are all commented out is empty, not wrong
        listed = any(typing.get_origin(kind) is list for kind in kinds[:1])
        return None if type(None) in kinds else {} if _fields(kinds) else [] if listed else None
    if (
        type(None) in kinds
        and word not in choices
        and word in (("on", "yes", "true") if has_switch else ("none",))
    ):
        return None
    if str in kinds or Path in kinds:
        return re.sub("^[\u201c\u2018](.*)[\u201d\u2019]$", r"\1", text)  # a word processor's quotes
    if re.fullmatch(r"[-+]?\d{1,30}", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d+)?", text):
        return float(text)
    # pydantic would take `members: true` for one member
    return text if int in kinds or float in kinds else {"true": True, "false": False}.get(word, text)


def _conform(value: Any, kinds: Kinds) -> Any:
    """A copy of `value`, with text where only text will do, and choices in the schema's own letter case."""
    if isinstance(value, Mapping):
        return {key: _conform(item, _inside(kinds, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_conform(item, kinds) for item in value]
    if isinstance(value, str):
        return next((choice for choice in _choices(kinds) if str(choice) == value.lower()), value)
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if str in kinds and (isinstance(value, os.PathLike) or (number and not (int in kinds or float in kinds))):
        return str(value)
    return value


def _validate(mapping: dict[str, Any], schema: type[Schema], origin: str, lines: dict[Place, int]) -> Schema:
    try:
        return schema.model_validate(mapping)
    except pydantic.ValidationError as error:
        faults = error.errors()
    # A union reports one fault for each of its members, and a mistyped key is also a missing one.
    faults = [f for f in faults if f["type"] == "extra_forbidden"] or faults
    messages: dict[Place, str] = {}
    for fault in faults:
        place = _follow(mapping, fault["loc"])
        line = f", line {lines[place]}" if place and place in lines else ""
        key = fault["loc"] if fault["type"] == "missing" else place
        messages.setdefault(key, f"{origin}{line}: {_reword(fault, place, schema)}")
    raise SettingsError("\n".join(list(messages.values())[:10]))


def _follow(value: Any, location: Place) -> Place:
    """The parts of `location` that lead into `value`: pydantic mixes in the names of a union's members."""
    place = []
    for part in location:
        if (isinstance(value, dict) and part in value) or (
            isinstance(value, list) and isinstance(part, int) and part < len(value)
        ):
            place.append(part)
            value = value[part]
    return tuple(place)


def _reword(fault: Any, place: Place, schema: type[pydantic.BaseModel]) -> str:
    kind, found = fault["type"], fault["input"]
    name = ".".join(str(part) for part in place if not isinstance(part, int))
    if kind == "missing":
        return f"{'.'.join(filter(None, [name, str(fault['loc'][-1])]))} is missing. Add it."
    if kind == "extra_forbidden":
        return _stray(str(place[-1]), _fields(_at(schema, place[:-1])))
    if kind == "literal_error":
        return unknown(name, found, _choices(_at(schema, place)))
    if kind == "value_error":
        return f"{name}: {fault['ctx']['error']}" if name else str(fault["ctx"]["error"])
    shown = "empty" if found in (None, []) else f"{found!r:.80}"
    if kind.endswith(("_type", "_parsing", "_from_float")) and kind.split("_")[0] in _NEEDS:
        return f"{name} is {shown}, but must be {_NEEDS[kind.split('_')[0]]}."
    return f"{name} is {shown}, but {re.sub(r'^[A-Za-z]+ should', 'must', fault['msg'])}."


def _stray(key: str, fields: dict[str, Kinds]) -> str:
    """The message for a key that is not among `fields`, but may belong in one of their sections."""
    homes = {inner: section for section, kinds in fields.items() for inner in _fields(kinds)}
    nearest = difflib.get_close_matches(key, [*fields, *homes], n=1, cutoff=0.65)
    if nearest and nearest[0] not in fields:
        return f"Unknown key {key!r} here. Put {nearest[0]!r}, indented, under `{homes[nearest[0]]}:`."
    return unknown("key", key, fields)


def _unfold(annotation: Any) -> Iterator[Any]:
    """The annotation, and all that its unions and lists hold."""
    yield annotation
    if typing.get_origin(annotation) not in (dict, typing.Literal):
        for argument in typing.get_args(annotation):
            yield from _unfold(argument)


def _fields(kinds: Kinds) -> dict[str, Kinds]:
    fields = (item for kind in kinds for item in getattr(kind, "model_fields", {}).items())
    return {field.alias or name: list(_unfold(field.annotation)) for name, field in fields}


def _choices(kinds: Kinds) -> list[Any]:
    literals = (kind for kind in kinds if typing.get_origin(kind) is typing.Literal)
    return [choice for kind in literals for choice in typing.get_args(kind)]


def _inside(kinds: Kinds, key: Any) -> Kinds:
    """The kinds of what `key` holds, in a section or a dictionary."""
    values = (typing.get_args(kind)[1] for kind in kinds if typing.get_origin(kind) is dict)
    return _fields(kinds).get(key) or [inner for value in values for inner in _unfold(value)]


def _at(schema: type[pydantic.BaseModel], place: Place) -> Kinds:
    kinds: Kinds = [schema]
    for part in place:
        kinds = kinds if isinstance(part, int) else _inside(kinds, part)
    return kinds
