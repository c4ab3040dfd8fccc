"""One group's panel in a plot: its histogram, its components and its cuts."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from batchmix_kernels.model.method import Model
from batchmix_kernels.summary.transforms import Scale

from .histogram import Histogram, Rows, Seen

WIDTH_INCHES = 3.1
_TITLE_FONT, _TITLE_POINTS = FontProperties(size=8.5), 72 * (WIDTH_INCHES - 0.6)
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933")
_INK, _BARS, _ASIDE = "0.15", "0.8", "#e6b800"
# A bar this many times the tall ones, or those of a side, makes the count axis logarithmic above.
_SPIKE = 6


@dataclass
class Panel:
    fit: dict[str, Any]
    parts: list[dict[str, Any]]  # The rows of its components, if it was fitted with that option.
    title: str
    scale: Scale
    rows: Rows = field(default_factory=Rows)

    @property
    def components(self) -> dict[str, tuple[float, float, float]]:
        """Each one's weight, mean and standard deviation, by its name."""
        if "upper" in self.fit:
            return {
                f"component {k}": (p["weight"], p["mean"], p["std"])
                for k, p in enumerate(self.parts)
            }
        return {
            side: (self.fit[f"weight_{side}"], self.fit[f"mean_{side}"], self.fit[f"std_{side}"])
            for side in ("low", "high")
            if self.fit[f"mean_{side}"] is not None
        }

    @property
    def cuts(self) -> list[float]:
        cuts = [self.fit.get("threshold"), *(part["upper"] for part in self.parts)]
        return self.scale.forward(
            np.array([cut for cut in cuts if cut is not None], float)
        ).tolist()

    def draw(self, axes: Axes) -> None:
        cuts = [cut for cut in self.cuts if math.isfinite(cut)]
        shown = self.components.values() if cuts and self.fit["status"] != "outliers" else ()
        flanks = [mean + side * std for _, mean, std in shown for side in (-1, 1)]
        seen = self._seen()
        others = self._other_cuts(cuts, seen)
        histogram = self.rows.histogram(
            cuts + others + flanks, seen, bool(self.fit.get("n_set_aside"))
        )
        self._draw_bars(axes, histogram, cuts)
        self._draw_components(axes, histogram, faint=not (cuts or self.parts))
        for cut in cuts:
            axes.axvline(cut, color=_INK, linestyle="--", linewidth=1, label="threshold")
        for cut in others:
            axes.axvline(cut, color=_INK, linestyle=":", linewidth=1, label="other cut")
        lines = map(
            _shortened, filter(None, (self.title, self._verdict(), self._left_out(histogram)))
        )
        axes.set_title("\n".join(lines), fontproperties=_TITLE_FONT, parse_math=False)
        axes.set_xlim(histogram.edges[0], histogram.edges[-1])
        axes.tick_params(labelsize=7.5)
        axes.locator_params(axis="x", nbins=5)
        axes.spines[["top", "right"]].set_visible(False)

    def _draw_bars(self, axes: Axes, histogram: Histogram, cuts: list[float]) -> None:
        kept, every = (
            histogram.heights(r) for r in (histogram.kept, histogram.kept + histogram.aside)
        )
        axes.stairs(kept, histogram.edges, fill=True, color=_BARS, label="data")
        if histogram.aside.any():
            axes.stairs(
                every, histogram.edges, baseline=kept, fill=True, color=_ASIDE, label="set aside"
            )
        if every.any():
            sides = np.split(every, np.searchsorted(histogram.edges[1:], cuts))
            usual = min(
                np.quantile(every[every > 0], 0.9, method="lower"),
                *(s.max() for s in sides if s.any()),
            )
            if every.max() > _SPIKE * usual:
                axes.set_yscale("symlog", linthresh=usual, linscale=1.5)
            axes.set_ylim(0, 1.15 * every.max())

    def _draw_components(self, axes: Axes, histogram: Histogram, faint: bool) -> None:
        x, curves = np.linspace(histogram.edges[0], histogram.edges[-1], 600), []
        rows = (self.fit.get("total_weight") or self.fit["n"]) - (self.fit.get("n_set_aside") or 0)
        for (name, (weight, mean, std)), colour in zip(
            self.components.items(), _COLOURS, strict=False
        ):
            style: dict[str, Any] = {"color": colour, "label": name, "alpha": 0.3 if faint else 1}
            if std > 0:
                z = np.clip((x - mean) / std, -40, 40)
                peak = rows * histogram.width * weight / (std * math.sqrt(2 * math.pi))
                curves.append(peak * np.exp(-0.5 * z * z))
                axes.plot(x, curves[-1], linewidth=1.3, **style)
            elif x[0] <= mean <= x[-1]:
                axes.axvline(mean, linewidth=2, **style)
        if curves:
            axes.plot(x, sum(curves), color=_INK, linewidth=0.7, label="sum")

    def _seen(self) -> Seen:
        """A fit keeps only its main cut, so the rest of its verdict is reached again from the rows.

        The fit tells its transform and limits. Whether it had equal variances is found by trial.
        """
        limits = self.rows.limits(self.fit.get("n_below") or 0, self.fit.get("n_above") or 0)
        model = Model(
            "robust", limits=limits, transform=self.scale.transform, cofactor=self.scale.cofactor
        )
        seen = self.rows.verdict(model)
        if self.fit["status"] == "several" and len(seen.cuts) + 1 != self.fit.get("populations"):
            return self.rows.verdict(model._replace(equal_variance=True))
        return seen

    def _other_cuts(self, cuts: list[float], seen: Seen) -> list[float]:
        """None, unless these rows show the fit's populations."""
        if self.parts or not cuts or len(seen.cuts) + 1 != self.fit.get("populations"):
            return []
        return sorted(seen.cuts.tolist(), key=lambda cut: abs(cut - cuts[0]))[1:]

    def _verdict(self) -> str:
        count = self.fit.get("populations") or len(self.parts)
        return f"{self.fit['status']}{f' ({count})' if count > 2 else ''}, n = {self.fit['n']:,}"

    def _left_out(self, histogram: Histogram) -> str:
        counts = {"set aside": self.fit.get("n_set_aside") or 0, "off the axis": histogram.beyond}
        return ", ".join(f"{rows:,.0f} {what}" for what, rows in counts.items() if rows >= 0.5)


def _shortened(text: str) -> str:
    """To the panel's width. The middle goes, since keys tend to differ at their ends."""
    text = "".join(character if character.isprintable() else " " for character in text)
    shown, kept = text, min(len(text), 120) // 2
    while (
        len(shown) > 120
        or text_to_path.get_text_width_height_descent(shown, _TITLE_FONT, False)[0] > _TITLE_POINTS
    ):
        kept -= 1
        shown = f"{text[:kept]}…{text[-kept:]}"
    return shown
