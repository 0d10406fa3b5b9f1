"""Settings files: TOML to checked, frozen dataclasses and back.

A dataclass is the schema. Its annotations give the types, and its `__post_init__` raises
ValueError for values out of range. Keys and choices match in any letter case, and an unknown key
is an error. A field named after a Python keyword ends in an underscore (`from_`).
"""

import dataclasses
import json
import math
import os
import re
import tomllib
import types
import typing
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any, Literal, TypeVar

from firmware_bridge.errors import InputError, suggest
from firmware_bridge.files import read_text

Settings = TypeVar("Settings")

SIZE_LIMIT_BYTES = 1_000_000

# Strings and comments match first, so that they stay as they are.
_DECIMAL_COMMA = re.compile(
    r"""(?s:\"{3}.*?\"{3}|'{3}.*?'{3})|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*"""
    r"|(=[ \t]*[-+]?)(\d+),(\d+(?:[eE][-+]?\d+)?)(?=[ \t\r]*(?:[,}#]|$))",
    re.MULTILINE,
)
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def load_settings(
    schema: type[Settings], path: Path, *, version: int = 1, base: Settings | None = None
) -> Settings:
    """Read a TOML file. What it leaves out comes from `base`, or else the schema's defaults.

    The file's optional `format` key may be at most `version`. Paths are relative to the file.
    """
    table = read_toml(path)
    if not table:
        raise InputError(f"{path}: is empty; it needs at least one key")
    for key in [key for key in table if key.lower() == "format"]:
        stated = table.pop(key)
        if not 1 <= _Place(path, key).scalar(int, stated) <= version:
            raise InputError(f"{path}: format: is {stated!r}; this release reads up to {version}")
    return from_table(schema, table, path, base=base)


def read_toml(path: Path) -> dict[str, Any]:
    """The file's tables, with decimal commas understood where they can mean nothing else."""
    text = read_text(path, SIZE_LIMIT_BYTES)

    def with_point(match: re.Match[str]) -> str:
        lead, whole, fraction = match.groups()
        if lead is None:
            return match[0]
        if whole != "0" and len(whole) <= 3 and len(fraction) == 3 and fraction.isdigit():
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(
                f"{path}: line {line}: {whole},{fraction} is ambiguous; "
                f"write {whole}.{fraction} or {whole}{fraction}"
            )
        return f"{lead}{whole}.{fraction}"

    mended = _DECIMAL_COMMA.sub(with_point, text)
    try:
        return tomllib.loads(mended)
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None


def from_table(
    schema: type[Settings], table: object, source: Path | str, *, base: Settings | None = None
) -> Settings:
    """Check a table from TOML, JSON or msgpack. `source` names it in messages."""
    return typing.cast(Settings, _Place(source, "").convert(schema, table, base))


def to_table(settings: Any) -> Any:
    """The inverse of `from_table`: plain dicts, lists and scalars, without what is None."""
    if type(settings) in (float, int):
        return settings
    if dataclasses.is_dataclass(settings):
        fields = dataclasses.fields(settings)
        settings = {field.name.rstrip("_"): getattr(settings, field.name) for field in fields}
    if isinstance(settings, Mapping):
        return {to_table(k): to_table(v) for k, v in settings.items() if v is not None}
    if isinstance(settings, list | tuple):
        return [to_table(item) for item in settings]
    if isinstance(settings, Enum):
        return settings.name.lower()
    return str(settings) if isinstance(settings, Path) else settings


def to_toml(table: Mapping[str, Any], heading: str = "") -> str:
    """TOML text for a table from `to_table`. A board has no library that writes TOML."""
    values = [
        f"{_toml_key(k)} = {_toml_value(v)}\n" for k, v in table.items() if not isinstance(v, dict)
    ]
    text = (f"\n[{heading}]\n" if heading and (values or not table) else "") + "".join(values)
    for key, value in table.items():
        if isinstance(value, dict):
            text += to_toml(value, f"{heading}.{_toml_key(key)}".lstrip("."))
    return text


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml_value(key)


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_toml_key(key)} = {_toml_value(item)}" for key, item in value.items())
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    if isinstance(value, float):
        return repr(float(value))
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


@dataclasses.dataclass(frozen=True)
class _Place:
    """Where in which file a value stands."""

    source: Path | str
    key: str

    def at(self, key: object) -> "_Place":
        return _Place(self.source, f"{self.key}.{key}".lstrip("."))

    def error(self, cause: str) -> InputError:
        return InputError(": ".join(filter(None, [str(self.source), self.key, cause])))

    def convert(self, schema: Any, value: Any, base: Any = None) -> Any:
        origin, arguments = typing.get_origin(schema), typing.get_args(schema)
        if schema is Any:
            return value
        if origin in (types.UnionType, typing.Union):
            return self.union(arguments, value, base)
        if origin is Literal:
            return self.choice({str(choice).lower(): choice for choice in arguments}, value)
        if origin is tuple:
            return self.sequence(arguments, value)
        if origin in (dict, Mapping):
            return {
                self.at(key).convert(arguments[0], key): self.at(key).convert(arguments[1], item)
                for key, item in self.table(value).items()
            }
        if dataclasses.is_dataclass(schema):
            return self.record(schema, self.table(value), base)
        if issubclass(schema, Enum):
            return self.choice({member.name.lower(): member for member in schema}, value)
        if schema is Path:
            return self.path(self.scalar(str, value))
        return self.scalar(schema, value)

    def path(self, text: str) -> Path:
        if not text:
            raise self.error("expected a path, not empty text")
        folder = self.source.parent if isinstance(self.source, Path) else Path()
        return folder / os.path.expanduser(text)  # noqa: PTH111 - Path's raises on an unknown user

    def union(self, schemas: tuple[Any, ...], value: Any, base: Any) -> Any:
        errors = []
        for schema in schemas:
            if schema is not types.NoneType:
                try:
                    return self.convert(schema, value, base)
                except InputError as error:
                    errors.append(error)
        raise errors[-1]

    def scalar(self, schema: type, value: Any) -> Any:
        if schema is float and type(value) is int and value.bit_length() < 1000:
            return float(value)
        if type(value) is not schema or (isinstance(value, float) and math.isnan(value)):
            expected = _TYPE_NAMES.get(schema, schema.__name__)
            raise self.error(f"expected {expected}, not {value!r:.60}")
        if isinstance(value, str) and "\0" in value:
            raise self.error("text may not hold a NUL character")
        return value

    def choice(self, choices: Mapping[str, Any], value: Any) -> Any:
        word = str(value).strip().lower()
        if word not in choices:
            raise self.error(f"{value!r:.60} is unknown; {suggest(word, choices)}")
        return choices[word]

    def sequence(self, schemas: tuple[Any, ...], value: Any) -> tuple[Any, ...]:
        """A list. Where any length will do, a single item may stand without brackets."""
        items = value if isinstance(value, list) else [value]
        if schemas[-1] is Ellipsis:
            # A supervisor's tables are too long to convert item by item.
            if schemas[0] in (float, int) and all(type(x) is schemas[0] and x == x for x in items):
                return tuple(items)
            schemas = schemas[:1] * len(items)
        if len(items) != len(schemas):
            raise self.error(f"expected {len(schemas)} values, not {len(items)}")
        pairs = enumerate(zip(schemas, items, strict=True), start=1)
        return tuple(self.at(number).convert(schema, item) for number, (schema, item) in pairs)

    def table(self, value: Any) -> Mapping[Any, Any]:
        if not isinstance(value, Mapping):
            raise self.error(f"expected a table of keys, not {value!r:.60}")
        return value

    def record(self, schema: Any, table: Mapping[Any, Any], base: Any) -> Any:
        fields = {field.name.rstrip("_"): field for field in dataclasses.fields(schema)}
        hints = typing.get_type_hints(schema)
        given: dict[str, Any] = {}
        for key, value in table.items():
            field = fields.get(str(key).lower())
            if field is None:
                raise self.at(key).error(f"unknown key; {suggest(str(key).lower(), fields)}")
            if field.name in given:
                raise self.at(key).error("given twice")
            default = getattr(base, field.name, field.default)
            inner_base = default if dataclasses.is_dataclass(default) else None
            given[field.name] = self.at(key).convert(hints[field.name], value, inner_base)
        for key, field in fields.items():
            required = field.default is field.default_factory is dataclasses.MISSING
            if required and base is None and field.name not in given:
                raise self.at(key).error("missing")
        try:
            return schema(**given) if base is None else dataclasses.replace(base, **given)
        except ValueError as error:
            raise self.error(str(error)) from None
