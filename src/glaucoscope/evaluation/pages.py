"""Filling the templates."""

import base64
import html
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from glaucoscope.evaluation.bootstrap import Estimate


def with_interval(figure: Estimate | None) -> str:
    if not figure or figure["value"] is None:
        return "-"
    interval = "" if figure["low"] is None else f" ({figure['low']:.3f} to {figure['high']:.3f})"
    return f"{figure['value']:.3f}{interval}"


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("glaucoscope.evaluation"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["interval"] = with_interval
    environment.filters["text"] = partial(html.escape, quote=False)  # for Markdown
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template(template).render(values)
