"""What a notebook shows of a result, a certificate or a witness."""

from collections.abc import Callable, Sequence

from matplotlib.figure import Figure

from lyapswitch.reporting.page.formulas import formulas, level_of
from lyapswitch.reporting.page.render import drawn, render
from lyapswitch.reporting.region import Region


def fragment(heading: str, lines: Sequence[str], plot: Callable[[], Figure], certificate: Region | None = None) -> str:
    functions = formulas(certificate) if certificate else []
    level = level_of(certificate, functions)
    return render("notebook.html", heading=heading, lines=lines, pictures=drawn(plot), formulas=functions, level=level)
