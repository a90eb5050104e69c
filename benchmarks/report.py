"""The figures as Markdown tables and as a plot."""

import statistics
from pathlib import Path

from benchmarks.measures import TURNS
from benchmarks.tables import STORES

Samples = dict[str, dict[str, list[float]]]
"""Seconds in each round, by figure and saver."""
Medians = dict[str, dict[str, float]]

DELTA = "stock with DeltaChannel"
_COLOURS = {"floor": "#999999", "stock": "#d55e00", DELTA: "#e69f00", "ours": "#0072b2"}
_FIGURES = ["late turn", "whole chat", "fleet", "history of 50", "early turn", "cold resume", "durable step"]
_STORES = STORES | {"redis": "Redis (stock: PostgreSQL)"}
_SMOOTHING = 5


def medians(samples: Samples) -> Medians:
    return {figure: {name: statistics.median(some) for name, some in row.items()} for figure, row in samples.items()}


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{0 if seconds >= 0.1 else 1}f}"


def print_table(title: str, figures: Medians) -> None:
    if not figures:
        return
    names = [name for name in _COLOURS if any(name in row for row in figures.values())]
    print(f"\n| {_STORES.get(title, title)}, ms | {' | '.join(names)} | speed-up |\n|---|{'--:|' * (len(names) + 1)}")
    for figure in [*_FIGURES, "whole history", "fork"]:
        if row := figures.get(figure):
            cells = [_milliseconds(row[name]) if name in row else "" for name in names]
            ratio = f"{row['stock'] / row['ours']:.2f}x" if {"stock", "ours"} <= row.keys() else ""
            print(f"| {figure} | {' | '.join(cells)} | {ratio} |", flush=True)


def plot(by_store: dict[str, Medians], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "checkpointd", "font.size": 9}
    picture = Figure((2.4 * len(by_store) + 0.8, 3.2), layout="constrained")
    panels = picture.subplots(1, len(by_store), sharey=True, squeeze=False)[0]
    starts = range(1, TURNS + 1, _SMOOTHING)
    for panel, (kind, figures) in zip(panels, by_store.items(), strict=True):
        for name, colour in _COLOURS.items():
            if name in figures["turn 1"]:
                groups = ([figures[f"turn {start + n}"][name] for n in range(_SMOOTHING)] for start in starts)
                heights = [1000 * statistics.median(group) for group in groups]
                panel.plot([start + _SMOOTHING // 2 for start in starts], heights, color=colour, label=name)
        panel.set(title=_STORES[kind], xlabel="turn of the chat", xlim=(0, TURNS))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="ms for the turn", ylim=(0, None))
    picture.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    picture.savefig(path, format="svg", metadata={"Creator": None, "Date": None})
