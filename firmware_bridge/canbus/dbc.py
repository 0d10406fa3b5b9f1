"""Looks up a DBC's signals with cantools, and restates them in a plan's terms."""

import codecs
import logging
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from firmware_bridge.canbus.adapters import import_can
from firmware_bridge.canbus.dbc_excerpts import cut_into_messages, legal_name
from firmware_bridge.canbus.plan import Field, Frame, Multiplexer
from firmware_bridge.errors import InputError, suggest
from firmware_bridge.files import read_bounded

SIZE_LIMIT_BYTES = 20_000_000

# Whole words only: "Default" and "NoFault" are ordinary values.
_INVALID_NAME = re.compile(
    r"(?<!\bno )(?<!\bnot )\b(invalid|fault|faulty|error|fail|failed|failure|sna|init"
    r"|unavailable|not ?available|not ?valid|no ?data|unknown|undefined|fehler)\b"
)


def names_invalid_code(name: str) -> bool:
    """Whether an entry of a value table, such as "NoDataExists", says that there is no value."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", name).lower()
    return _INVALID_NAME.search(words) is not None


class DbcSignal:
    """One signal of one message. `names` is its value table."""

    def __init__(self, message: Any, signal: Any, bus: str) -> None:
        self.label = f"{message.name}.{signal.name}"
        self.factor, self.offset = float(signal.scale), float(signal.offset)
        self.unit: str = signal.unit or ""
        self._message = message
        self._multiplexers = self._multiplexers_below(None)
        self.field = self._field(signal)
        self.names = {
            self.as_read(int(raw)): str(name) for raw, name in (signal.choices or {}).items()
        }
        self.frame = Frame(
            message.name,
            message.frame_id,
            message.length,
            bus,
            message.is_extended_frame,
            message.length > 8,
            tuple(Multiplexer(self._field(each), self._known(each)) for each in self._multiplexers),
        )
        self.frame.require_inside(self.field, len(self._multiplexers))

    def codes(self, word: int | str) -> list[int]:
        """The raw values that a number, or a name from the value table, stands for."""
        text = str(word).strip().lower()
        if re.fullmatch(r"-?\d+|0x[0-9a-f]+", text):
            raw = int(text, 16 if "x" in text else 10)
            half = 1 << self.field.length - 1
            if not (-half if self.field.kind == "signed" else 0) <= raw < 2 * half:
                raise ValueError(
                    f"{word} does not fit the {self.field.length} bits of {self.label}"
                )
            return [self.as_read(raw)]
        found = [raw for raw, name in self.names.items() if name.strip().lower() == text]
        if not found:
            hint = suggest(str(word), self.names.values()) if self.names else "give a raw number"
            raise ValueError(f"the DBC names no value {word!r} of {self.label}; {hint}")
        return found

    def as_read(self, raw: int) -> int:
        """DBCs write a signed field's code either as a negative number or as its bit pattern."""
        span = 1 << self.field.length
        return raw - span if self.field.kind == "signed" and span // 2 <= raw < span else raw

    def _multiplexers_below(self, parent: str | None) -> list[Any]:
        return [
            multiplexer
            for signal in self._message.signals
            if signal.is_multiplexer and signal.multiplexer_signal == parent
            for multiplexer in [signal, *self._multiplexers_below(signal.name)]
        ]

    def _known(self, multiplexer: Any) -> tuple[int, ...]:
        selected = [s for s in self._message.signals if s.multiplexer_signal == multiplexer.name]
        values = {value for signal in selected for value in signal.multiplexer_ids or ()}
        return tuple(sorted(values | set(multiplexer.choices or ())))

    def _field(self, signal: Any) -> Field:
        names = [multiplexer.name for multiplexer in self._multiplexers]
        parent = signal.multiplexer_signal
        if parent not in names and (parent or signal.multiplexer_ids):
            raise ValueError(f"the DBC does not say which multiplexer selects {signal.name}")
        return Field(
            signal.name,
            signal.start,
            signal.length,
            signal.byte_order == "big_endian",
            "float" if signal.is_float else "signed" if signal.is_signed else "unsigned",
            names.index(parent) if parent else None,
            tuple(signal.multiplexer_ids or ()),
        )


class Dbc:
    """A DBC, read leniently: faults in messages that no signal uses do no harm."""

    def __init__(self, path: Path, bus: str) -> None:
        self.path, self.bus = path, bus
        content = read_bounded(path, SIZE_LIMIT_BYTES).removeprefix(codecs.BOM_UTF8)
        self._excerpts = cut_into_messages(content.decode("cp1252", errors="replace"))

    def find(self, label: str) -> DbcSignal:
        """The signal `MESSAGE.SIGNAL`. Raises ValueError if there is none."""
        if not self._excerpts:
            raise InputError(f"{self.path}: has no messages (BO_ lines); is it a DBC?")
        message_name, _, signal_name = label.strip().partition(".")
        if not signal_name:
            raise ValueError(f"{label!r} is not of the form MESSAGE.SIGNAL")
        message = self._load(
            _pick(self._excerpts, message_name, f"{self.path.name} has no message")
        )
        signals = {signal.name: signal for signal in message.signals}
        signal = signals[
            _pick(signals, signal_name, f"in {self.path.name}, {message.name} has no signal")
        ]
        return DbcSignal(message, signal, self.bus)

    def _load(self, name: str) -> Any:
        import_can()
        from cantools.database import Database

        logging.getLogger("cantools").setLevel(logging.ERROR)
        database = Database(strict=False)
        try:
            database.add_dbc_string(self._excerpts[name])
            return database.messages[0]
        except Exception as error:  # cantools lets its parser's and Python's own errors through.
            cause = re.sub(r" at line \d+, column \d+", "", str(error))
            raise InputError(f"{self.path}: message {name}: {cause:.200}") from None


def _pick(names: Collection[str], name: str, complaint: str) -> str:
    """The name as the DBC spells it. Letter case matters only where it makes a difference."""
    name = legal_name(name)
    alike = [name] if name in names else [n for n in names if n.lower() == name.lower()]
    if len(alike) != 1:
        raise ValueError(f"{complaint} {name}; {suggest(name, names):.200}")
    return alike[0]
