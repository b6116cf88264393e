"""What a notebook shows of a result or a certificate."""

from collections.abc import Callable, Sequence

from matplotlib.figure import Figure

from lyapswitch.reporting.page.formulas import formulas, level_of
from lyapswitch.reporting.page.render import drawn, render
from lyapswitch.reporting.region import Region


def fragment(heading: str, lines: Sequence[str], plot: Callable[[], Figure], certificate: Region | None = None) -> str:
    pictures = drawn(plot) if certificate is None or certificate.has_picture else []
    functions = formulas(certificate) if certificate else []
    level = level_of(certificate, functions)
    return render("notebook.html", heading=heading, lines=lines, pictures=pictures, formulas=functions, level=level)
