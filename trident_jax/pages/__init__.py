"""What the reports share: one way to fill a template, and `page.css`."""

from collections.abc import Callable, Mapping
from typing import Any

import jinja2


def render(template: str, filters: Mapping[str, Callable[..., str]], /, **values: Any) -> str:
    """Fill `template`, a path within the package. Every value is escaped, so users' text stays text."""
    loader = jinja2.PackageLoader("trident_jax", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    pages.filters |= filters
    return pages.get_template(template).render(values)
