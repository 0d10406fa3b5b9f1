"""The columns that `replay --ticks` adds to a signal table. Reading a table passes over them."""

from cython_core.samples import Signal
from cython_core.signals import column_name
from edge.decision import DECISION_FIELDS

_SIGNAL_COLUMNS = {column_name(signal) for signal in Signal}

# Column to decision field. An estimate of a signal must not take that signal's own name.
RESULT_COLUMNS = {
    f"estimated_{name}" if name in _SIGNAL_COLUMNS or name == "zone" else name: name
    for name, _ in DECISION_FIELDS
    if name not in ("time_ns", "observation")
}
