"""Cuts a DBC into one small DBC for each message, mending the slips that real ones have.

cantools refuses a whole file for a fault in any line, and takes most of a second over a large one.
"""

import re

from firmware_bridge.canbus.plan import EXTENDED

_MESSAGE = re.compile(r"^[ \t]*BO_\s+(\d{1,10})\s+(\w+)\s*:(.*(?:\n\s*SG_\s.*)*)", re.MULTILINE)
# What decoding needs besides. A statement that lacks its semicolon ends where the next begins.
_ABOUT_A_MESSAGE = re.compile(
    r'(?:^|;)[ \t]*(VAL_|SIG_VALTYPE_|SG_MUL_VAL_|BA_\s+"System\w+LongSymbol"\s+[BS][OG]_)[ \t]+'
    r'(\d{1,10})\s+((?:"(?:\\.|[^"\\])*+"|[^;"\n]|\n(?![ \t]*[A-Z_]+_[\s:]))*+)',
    re.MULTILINE,
)
_EMPTY_SIGNAL = re.compile(r"\n\s*SG_\s[^:\n]*:\s*\d+\s*\|\s*0\s*@.*")
_PREAMBLE = """VERSION ""
BA_DEF_ BO_ "SystemMessageLongSymbol" STRING ;
BA_DEF_ SG_ "SystemSignalLongSymbol" STRING ;
"""


def legal_name(name: str) -> str:
    """A DBC's names may not begin with a digit, but some do."""
    return f"_{name}" if name[:1].isdigit() else name


def cut_into_messages(text: str) -> dict[str, str]:
    """By each message's name, a DBC with only that message."""
    text = re.sub(r"\r\n?", "\n", text)
    statements: dict[int, list[tuple[str, str]]] = {}
    for keyword, number, rest in _ABOUT_A_MESSAGE.findall(text):
        statements.setdefault(int(number), []).append((keyword, rest))
    excerpts = {}
    for number, name, body in _MESSAGE.findall(text):
        frame_id = int(number) | EXTENDED if int(number) > 0x7FF else int(number)
        signals = re.sub(r"(\n\s*SG_\s+)(?=\d)", r"\1_", _EMPTY_SIGNAL.sub("", body))
        lines = [_PREAMBLE, f"BO_ {frame_id} {legal_name(name)}:{signals}"]
        for keyword, rest in statements.get(int(number), ()):
            lines.append(f"{keyword} {frame_id} {legal_name(rest)};")
            if "SystemMessageLongSymbol" in keyword:
                name = rest.strip('" \n')
        excerpts[legal_name(name)] = "\n".join(lines)
    return excerpts
