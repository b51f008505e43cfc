"""Geometry for the SVG charts. Each is drawn on a 100 by 100 canvas that the page stretches."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

MAX_LINE_POINTS = 200
_TICKS = 4


@dataclass(frozen=True)
class Column:
    x: str
    y: str
    width: str
    height: str
    label: str
    value: float


@dataclass(frozen=True)
class Chart:
    y_labels: list[str]  # top to bottom
    x_labels: list[str]
    points: str = ""
    columns: Sequence[Column] = ()


def line_chart(losses: Sequence[tuple[int, float]]) -> Chart | None:
    """A curve of (step, loss). Long runs are averaged down, so that the page stays small."""
    finite = [max(loss, 0.0) for _, loss in losses if math.isfinite(loss)]
    if len(finite) < 2:
        return None
    size = math.ceil(len(finite) / MAX_LINE_POINTS)
    means = [fmean(finite[start : start + size]) for start in range(0, len(finite), size)]
    top = _axis_top(max(means))
    points = " ".join(
        f"{100 * index / (len(means) - 1):.2f},{100 - 100 * mean / top:.2f}"
        for index, mean in enumerate(means)
    )
    return Chart(_y_labels(top), [f"Step {losses[end][0]:,}" for end in (0, -1)], points=points)


def column_chart(values: Mapping[str, float]) -> Chart:
    top = _axis_top(max(*values.values(), _TICKS))
    slot = 100 / len(values)
    columns = [
        Column(
            x=f"{slot * (index + 0.15):.2f}",
            y=f"{100 - 100 * value / top:.2f}",
            width=f"{slot * 0.7:.2f}",
            height=f"{100 * value / top:.2f}",
            label=label,
            value=value,
        )
        for index, (label, value) in enumerate(values.items())
    ]
    labels = list(values)
    return Chart(_y_labels(top), [labels[0], labels[len(labels) // 2], labels[-1]], columns=columns)


def compact(number: float) -> str:
    """1234567 as 1.23M."""
    rounded = float(f"{number:.3g}")
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:g}"


def _axis_top(largest: float) -> float:
    """The lowest top at or above `largest` that puts every tick on a round number."""
    rough = max(largest, 1e-6) / _TICKS
    unit = 10 ** math.floor(math.log10(rough))
    return _TICKS * next(step * unit for step in (1, 2, 3, 5, 10) if step * unit >= rough)


def _y_labels(top: float) -> list[str]:
    return [compact(top * tick / _TICKS) for tick in range(_TICKS, -1, -1)]
