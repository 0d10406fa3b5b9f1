"""How much of a long drive is done."""

from calibration.status_line import StatusLine


class Progress(StatusLine):
    def __init__(self, label: str, total_s: float, shown: bool = True) -> None:
        super().__init__()
        self._label, self._total_s, self._shown = label, total_s, shown

    def show(self, done_s: float, remark: str = "") -> None:
        if self._shown:
            self.say(f"{self._label}: {done_s:,.0f} of {self._total_s:,.0f} s{remark}")
