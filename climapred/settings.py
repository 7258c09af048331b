"""Settings files: YAML in, a checked pydantic model out, and errors that name the line to change."""

import copy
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

# An alias repeats what it names, so a small file can stand for a vast number of values.
MAX_VALUES = 100_000
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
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
    """Read a YAML file into `schema`. A text field gets the text as typed, be it `2018` or `12:00`."""
    nodes: dict[Place, yaml.Node] = {}
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(limits.SETTINGS_BYTES + 1)
        if len(content) > limits.SETTINGS_BYTES:
            raise SettingsError(
                f"{path} is larger than the {limits.SETTINGS_BYTES:,} bytes that a settings file may hold. "
                "Check that it is the YAML file."
            )
        root = yaml.compose(content, yaml.BaseLoader)
        mapping = None if root is None else _plain(root, (), nodes, str(path))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Give the path of a YAML file.") from error
    except yaml.MarkedYAMLError as error:
        marks = [mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark]
        raise SettingsError(
            f"{path}, line {' to '.join(map(str, sorted(set(marks))))}: this is not YAML ({error.problem}). "
            "Indent with spaces, put a space after each colon, and put 'single quotes' round a value "
            "that holds : * # or \\."
        ) from error
    except yaml.YAMLError as error:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.") from error
    except RecursionError as error:
        raise SettingsError(f"{path} is nested without end. Write the settings out plainly.") from error
    return _validate({} if mapping is None else mapping, schema, str(path), nodes)


def check(mapping: Mapping[str, Any], schema: type[Schema], origin: str) -> Schema:
    """Check `mapping` against `schema`. Messages name `origin` as the place to look."""
    return _validate(copy.deepcopy(dict(mapping)), schema, origin, {})


def _plain(node: yaml.Node, place: Place, nodes: dict[Place, yaml.Node], origin: str) -> Any:
    """The values under `node`, typed by YAML 1.2's few rules, with each one's node noted in `nodes`."""
    nodes[place] = node
    if len(nodes) > MAX_VALUES:
        raise SettingsError(f"{origin} holds more than {MAX_VALUES:,} values, which is the limit.")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*place, index), nodes, origin) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        mapping = {}
        for key, value in node.value:
            where = f"{origin}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise SettingsError(f"{where}: a key must be a plain name. Put the value in quotes.")
            if key.value in mapping:
                raise SettingsError(f"{where}: {key.value!r} is set twice. Keep one.")
            mapping[key.value] = _plain(value, (*place, key.value), nodes, origin)
            if not isinstance(value, yaml.ScalarNode):
                nodes[*place, key.value] = key  # a block begins on the line below its key
        return mapping
    text = node.value
    if getattr(node, "style", None):
        return text
    if re.fullmatch(r"[-+]?\d{1,30}", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d+)?", text):
        return float(text)
    return _WORDS.get(text.lower(), text)


def _validate(mapping: Any, schema: type[Schema], origin: str, nodes: dict[Place, yaml.Node]) -> Schema:
    if not isinstance(mapping, dict):
        raise SettingsError(f"{origin} must hold `key: value` lines, with a space after each colon.")
    for place, node in nodes.items():  # pydantic would take `members: true` for one member
        kinds = set(map(id, _within(_annotation(schema, place)))) if _is_switch(node) else set()
        if kinds & {id(int), id(float)} and id(bool) not in kinds:
            _follow(mapping, place)[1][place[-1]] = node.value
    while True:
        try:
            return schema.model_validate(mapping)
        except pydantic.ValidationError as error:
            faults = error.errors()
        if not any([_retype(mapping, fault, nodes) for fault in faults]):  # noqa: C419 (all must run)
            break
    # A union reports one fault for each of its members, and a mistyped key is also a missing one.
    faults = [f for f in faults if f["type"] == "extra_forbidden"] or faults
    messages: dict[Place, str] = {}
    for fault in faults:
        place = _follow(mapping, fault["loc"])[0]
        line = f", line {nodes[place].start_mark.line + 1}" if place and place in nodes else ""
        key = fault["loc"] if fault["type"] == "missing" else place
        messages.setdefault(key, f"{origin}{line}: {_reword(fault, place, schema)}")
    raise SettingsError("\n".join(list(messages.values())[:10]))


def _is_switch(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.value.lower() in ("true", "false")


def _follow(mapping: Any, location: Place) -> tuple[Place, Any]:
    """The keys of `location` that lead into `mapping`, and the container of the last."""
    place, parent, value = [], None, mapping
    for part in location:  # pydantic mixes the names of a union's members in with the keys
        if (isinstance(value, dict) and part in value) or (
            isinstance(value, list) and isinstance(part, int) and part < len(value)
        ):
            place.append(part)
            parent, value = value, value[part]
    return tuple(place), parent


def _retype(mapping: Any, fault: Any, nodes: dict[Place, yaml.Node]) -> bool:
    """Turn a number back into its text, where text is what the schema wants."""
    place, parent = _follow(mapping, fault["loc"])
    if fault["type"] not in ("string_type", "path_type") or not place:
        return False
    value = parent[place[-1]]
    if isinstance(value, bool) or not isinstance(value, int | float | os.PathLike):
        return False
    parent[place[-1]] = nodes[place].value if place in nodes else str(value)
    return True


def _reword(fault: Any, place: Place, schema: type[pydantic.BaseModel]) -> str:
    kind, found = fault["type"], fault["input"]
    name = ".".join(str(part) for part in place if not isinstance(part, int))
    if kind == "missing":
        return f"{'.'.join(filter(None, [name, str(fault['loc'][-1])]))} is missing. Add it."
    if kind == "extra_forbidden":
        keys = [key for model in _within(_annotation(schema, place[:-1])) for key in _fields(model)]
        return unknown("key", place[-1], keys)
    if kind == "literal_error":
        kinds = _within(_annotation(schema, place))
        choices = [c for k in kinds if typing.get_origin(k) is typing.Literal for c in typing.get_args(k)]
        return unknown(name, found, choices)
    if kind == "value_error":
        return f"{name}: {fault['ctx']['error']}" if name else str(fault["ctx"]["error"])
    shown = "empty" if found is None else f"{found!r:.80}"
    if kind.endswith(("_type", "_parsing", "_from_float")) and kind.split("_")[0] in _NEEDS:
        return f"{name} is {shown}, but must be {_NEEDS[kind.split('_')[0]]}."
    return f"{name} is {shown}, but {re.sub(r'^[A-Za-z]+ should', 'must', fault['msg'])}."


def _fields(annotation: Any) -> dict[str, Any]:
    fields = getattr(annotation, "model_fields", {})
    return {field.alias or name: field.annotation for name, field in fields.items()}


def _within(annotations: list[Any]) -> Iterator[Any]:
    """The annotations, and all that their unions and containers hold."""
    for annotation in annotations:
        yield annotation
        yield from _within(list(typing.get_args(annotation)))


def _annotation(schema: type[pydantic.BaseModel], place: Place) -> list[Any]:
    found: list[Any] = [schema]
    for part in place:
        found = [_fields(kind)[part] for kind in _within(found) if part in _fields(kind)] or found
    return found
