"""What all HTML pages share: the frame in page.html, and pictures that are held in the page itself."""

import base64
import functools

import jinja2


@functools.cache
def templates(package: str) -> jinja2.Environment:
    """That package's templates, which may extend "page.html". Every value reaches the page as text."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name, ".") for name in (package, __package__)])
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def embedded(image: bytes) -> str:
    """A PNG file as the address of an image."""
    return "data:image/png;base64," + base64.b64encode(image).decode()
