"""Plots for the docs, with one panel for each prompt."""

from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import TypeVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure

T = TypeVar("T")


def save_bars(path: str, measure: str, panels: Mapping[str, Mapping[str, float]]) -> None:
    for axes, values in _panels(path, panels):
        axes.bar_label(axes.barh(list(values), list(values.values())), padding=3)
        axes.set_xlabel(measure)
        axes.locator_params(axis="x", integer=True)
        axes.invert_yaxis()


def save_curves(
    path: str, along: str, share: str, panels: Mapping[str, Mapping[str, Mapping[int, float]]]
) -> None:
    for axes, curves in _panels(path, panels):
        # Hollow markers of different shapes, so that equal curves both show.
        for (label, points), style in zip(curves.items(), cycle(("s-", "x--"))):
            axes.plot(list(points), list(points.values()), style, fillstyle="none", label=label)
            axes.set_xticks(list(points))
        axes.set(xlabel=along, ylabel=share, ylim=(-0.05, 1.05))
        axes.legend(frameon=False)


def _panels(path: str, panels: Mapping[str, T]) -> Iterator[tuple[Axes, T]]:
    figure = Figure(figsize=(4.5 * len(panels), 2.8), layout="constrained")
    for number, (title, content) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), number, title=title)
        axes.spines[["top", "right"]].set_visible(False)
        yield axes, content
    figure.savefig(path)
