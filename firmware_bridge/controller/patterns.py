"""What lamps and buzzer do at each stage. Runs under CPython and MicroPython."""

SILENT, VISUAL, CHIME, URGENT = 0, 1, 2, 3
# Flags that go with a stage.
FAULT, MUTED, SELF_TEST, FAULT_TONE = 1, 2, 4, 8
# Bits of the result of `Patterns.levels`.
LAMP, BUZZER, FAULT_LAMP = 1, 2, 4

# Period and time on by stage, in whole ticks of 40 ms.
_LAMP_MS = ((1, 0), (640, 440), (640, 440), (240, 120))
BUZZER_MS = ((1, 0), (1, 0), (1000, 200), (240, 160))
_SELF_TEST_BEEP_MS = 120


class Patterns:
    """A warning flashes and a fault is steady, so that one lamp can show both."""

    def __init__(self, has_fault_lamp: bool) -> None:
        self._fault_bits = FAULT_LAMP if has_fault_lamp else LAMP
        self._shown = (SILENT, 0)
        self._age_ms = 0

    def levels(self, elapsed_ms: int, stage: int, flags: int) -> int:
        """What is lit `elapsed_ms` after the last call. Each pattern starts with its on phase."""
        shown = (stage, flags & SELF_TEST if stage == SILENT else 0)
        self._age_ms = self._age_ms + elapsed_ms if shown == self._shown and any(shown) else 0
        self._shown = shown
        levels = self._fault_bits if flags & FAULT else 0
        if stage != SILENT:
            levels &= ~LAMP
            for bit, (period_ms, on_ms) in ((LAMP, _LAMP_MS[stage]), (BUZZER, BUZZER_MS[stage])):
                if self._age_ms % period_ms < on_ms:
                    levels |= bit
        elif flags & SELF_TEST:
            levels = LAMP | FAULT_LAMP | (BUZZER if self._age_ms < _SELF_TEST_BEEP_MS else 0)
        elif flags & FAULT_TONE:
            levels |= BUZZER
        return levels & ~BUZZER if flags & MUTED else levels
