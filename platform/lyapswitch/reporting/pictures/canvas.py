"""Drawing on the panels of one figure, which share a legend."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon

INK, GREY, ALARM = "#1f2937", "#9aa3b2", "#d11f3f"
COLOURS = ("#1f6fb5", "#e07b1a", "#1d9470", "#8e5bb5", "#b3532f", "#1799b0", "#c2559a", "#7c8a1e")


def short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"


class Canvas:
    def __init__(self) -> None:
        self.legend: dict[str, Artist] = {}

    def label(self, axes: Axes) -> None:
        """Put the legend's entries on the axes, where `axes.legend()` finds them."""
        for label, artist in self.legend.items():
            entry = artist if isinstance(artist, Line2D) else Polygon(np.zeros((0, 2)))
            entry.update_from(artist)
            entry.set_label(label.replace("$", r"\$").lstrip("_"))
            axes.add_artist(entry)

    def patch(self, axes: Axes, patch: Patch, label: str, **style: Any) -> Patch:
        patch.set(**style)
        self.legend.setdefault(label, Patch(**style))
        axes.add_artist(patch)
        return patch

    def line(self, axes: Axes, rows: np.ndarray, label: str = "", **style: Any) -> None:
        if np.isfinite(rows).any():
            axes.add_artist(Line2D(rows[:, 0], rows[:, 1], **style))
            if label:
                self.legend.setdefault(label, Line2D([], [], **style))
