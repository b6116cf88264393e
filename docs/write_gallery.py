"""Write docs/gallery.md, which lists every bundled problem: `make docs`. A test keeps it current.

With problem files as arguments, it first solves those and draws their small pictures.
"""

import io
import itertools
import sys
from pathlib import Path

from lyapswitch.core.questions.problem import EXAMPLES

DOCS = Path(__file__).parent
SECONDS = 20
HEADER = """# Gallery

The bundled problems. One of the first table runs by its name, as in `lyapswitch certify pendulum`, and the others by
their paths. A picture shows the certified region of each mode, or the motion that refutes, in the plane of two states.
[The bibliography](bibliography.md) has the sources.
"""


def image(file: Path) -> Path:
    return DOCS / "images/gallery" / ("-".join(file.relative_to(EXAMPLES).with_suffix("").parts) + ".png")


def draw(file: Path) -> None:
    from matplotlib.figure import Figure
    from PIL import Image

    import lyapswitch as ls

    result = ls.certify(ls.load(file), workers=0, timeout=SECONDS)
    print(result.summary().splitlines()[0], flush=True)
    if result.verdict == "undecided":
        return
    figure, buffer = Figure((2.6, 2.6), 80), io.BytesIO()
    axes = figure.add_axes((0.01, 0.01, 0.98, 0.88))
    result.plot(ax=axes)
    axes.set_axis_off()
    for side, text in (("left", ""), ("right", ""), ("center", result.verdict)):
        axes.set_title(text, loc=side, y=1.0)
    figure.savefig(buffer, format="png")
    image(file).parent.mkdir(exist_ok=True)
    Image.open(buffer).convert("RGB").quantize(48, Image.Quantize.FASTOCTREE).save(image(file), optimize=True)


def row(file: Path) -> str:
    lines = itertools.takewhile(lambda line: line.startswith("#"), file.read_text("utf-8").splitlines())
    text = " ".join(line.lstrip("# ") for line in lines).replace("|", "\\|").replace("*", "\\*")
    picture = f"![{file.stem}]({image(file).relative_to(DOCS).as_posix()})" if image(file).exists() else ""
    link = f"../platform/lyapswitch/examples/{file.relative_to(EXAMPLES).as_posix()}"
    return f"| [{file.stem}]({link}) | {text} | {picture} |"


def page() -> str:
    parts = [HEADER.strip()]
    for folder in [EXAMPLES, *sorted(path for path in EXAMPLES.iterdir() if any(path.glob("*.yaml")))]:
        parts.append("## " + ("Stability" if folder == EXAMPLES else f"`{folder.name}/`"))
        rows = map(row, sorted(folder.glob("*.yaml")))
        parts.append("\n".join(["| Problem | What it is | Picture |", "|---|---|---|", *rows]))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    for name in sys.argv[1:]:
        draw(Path(name).resolve())
    (DOCS / "gallery.md").write_text(page(), encoding="utf-8")
