"""Filling in a template."""

import base64
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> bytes:
    return _environment().get_template(template).render(values).encode(errors="backslashreplace")


def asset(name: str) -> bytes:
    return (files("wsimil.pages") / name).read_bytes()


def inlined(picture: bytes, kind: str) -> str:
    """A picture as a URL that holds it."""
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


@cache
def _environment() -> Environment:
    loader = PackageLoader("wsimil.pages", "")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
