from xml.etree import ElementTree

import numpy as np
import pytest

from calibration.report.charts import Mark, Series, histogram, line_chart
from calibration.report.page import Section, badge, facts, render_page, table, verdict
from calibration.report.svg import Axis
from calibration.report.timeline import Timeline
from edge.decision import DECISION_FIELDS, Fault, Stage

MARKUP = '<script>"&'
LABELS = {"title": MARKUP, "x_label": MARKUP}


def decisions(ticks):
    rows = np.zeros(ticks, DECISION_FIELDS)
    rows["time_ns"] = np.arange(ticks) * 40_000_000
    rows["speed_mps"] = 20 + np.sin(np.arange(ticks) / 300)
    return rows


def test_users_text_stays_text():
    timeline = Timeline()
    timeline.add(decisions(10))
    parts = [
        table([MARKUP], [[MARKUP], [badge(True, MARKUP)]]),
        facts({MARKUP: MARKUP}),
        verdict(None, MARKUP, MARKUP),
        line_chart([Series(MARKUP, [1], [1])], y_label=MARKUP, marks=[Mark(MARKUP, 1)], **LABELS),
        histogram({MARKUP: [1]}, **LABELS),
        timeline.chart(MARKUP, [(MARKUP, 0, 1)]),
    ]
    assert "<script" not in render_page(MARKUP, [Section(MARKUP, parts)], MARKUP)
    for part in parts:
        assert MARKUP in "".join(ElementTree.fromstring(part.markup).itertext())


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("values", [[], [np.nan], [0, 0], [-3, np.inf, 5], [1e-12, 1e12]])
def test_awkward_values_draw_no_broken_path(values, log):
    series = [Series("", values, values, low=values, high=values)]
    for chart in (
        line_chart(series, y_label="", log_x=log, log_y=log, **LABELS),
        histogram({"": values}, log_y=log, **LABELS),
        Timeline().chart(),
    ):
        assert "nan" not in chart.markup
        assert "inf" not in chart.markup


def test_axis_has_round_ends():
    axis = Axis.around([3, 97], 0, 500)
    assert [label for _, label in axis.ticks(100)] == ["0", "20", "40", "60", "80", "100"]
    assert axis.pixels(50) == 250


def test_ten_hours_stay_small_and_keep_a_one_tick_warning():
    rows = decisions(900_000)
    rows["stage"][500_001] = Stage.URGENT
    rows["faults"][700_003] = 1 << Fault.CLOCK_JUMP
    whole, pieces = Timeline(), Timeline()
    whole.add(rows)
    for chunk in np.array_split(rows, 37):
        pieces.add(chunk)
    markup = whole.chart().markup
    assert markup == pieces.chart().markup
    assert len(markup) < 100_000
    assert "urgent" in markup
    assert "clock jump" in markup
    assert "chime" not in markup
