"""Draws the charts of the workloads and of untuned programs, and the heat map of the sweep."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from suites.cells import PROGRAMS, TYPES, Cell, get_layouts
from timing.report import PEER_NAMES, Row, get_share

COLOURS = {"cub": "#009e73", "eager": "#999999", "compiled": "#d55e00", "jax": "#cc79a7"}
MARKERS = {"cub": "s", "eager": "x", "compiled": "o", "jax": "^"}


def _save(figure: Figure, path: Path) -> None:
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kernelfuse"}):
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {}
        )


def draw_shares(
    title: str, own: Mapping[str, float], peers: Mapping[str, Mapping[str, float]], path: Path
) -> None:
    """A bar for each program's share of copy, and a mark for that of each peer that ran it."""
    is_crowded = len(own) > 30
    figure = Figure(figsize=(12, 4.6) if is_crowded else (9, 3.8), layout="constrained")
    axes = figure.subplots()
    bars = axes.bar([*own], [100 * x for x in own.values()], color="#a6cee3", label="Kernelfuse")
    axes.bar_label(bars, fmt="%.0f", padding=4, fontsize=7 if is_crowded else 8)
    for peer, shares in peers.items():
        if shares:
            points = [*shares], [100 * x for x in shares.values()]
            label = PEER_NAMES[peer]
            axes.plot(*points, MARKERS[peer], color=COLOURS[peer], label=label, markersize=5)
    axes.set(title=title, ylabel="% of the speed of a copy", ylim=(0, 112), xmargin=0.01)
    axes.set_xticks(range(len(own)), own, rotation=60 if is_crowded else 40, ha="right")
    axes.tick_params("x", labelsize=8 if is_crowded else 10)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    _save(figure, path)


def draw_workloads(gpu: str, rows: Sequence[Row], path: Path) -> None:
    peers = {
        peer: {row["name"]: get_share(row, peer) for row in rows if peer in row["peers"]}
        for peer in PEER_NAMES
    }
    draw_shares(gpu, {row["name"]: get_share(row) for row in rows}, peers, path)


def draw_sweep(gpu: str, rows: Sequence[Row], path: Path) -> None:
    shares = {row["name"]: 100 * row["share"] for row in rows}
    kinds, families = list(itertools.product(PROGRAMS, TYPES)), get_layouts()
    families["odd or misaligned"] = families.pop("odd") + families.pop("misaligned")
    figure = Figure(figsize=(10, 12), layout="constrained")
    figure.suptitle(f"{gpu}: % of the speed of a copy")
    for number, (family, layouts) in enumerate(families.items(), 1):
        axes = figure.add_subplot(len(families), 1, number)
        grid = [[shares.get(str(Cell(*kind, x)), math.nan) for x in layouts] for kind in kinds]
        axes.imshow(grid, cmap="RdYlBu", vmin=0, vmax=120, aspect="auto", interpolation="none")
        for y, x in itertools.product(range(len(kinds)), range(len(layouts))):
            if not math.isnan(grid[y][x]):
                axes.text(x, y, f"{grid[y][x]:.0f}", ha="center", va="center", fontsize=7)
        axes.set_title(family, fontsize=10)
        axes.set_xticks(range(len(layouts)), map(str, layouts), rotation=40, ha="right", fontsize=7)
        axes.set_yticks(range(len(kinds)), map(" ".join, kinds), fontsize=8)
    _save(figure, path)
