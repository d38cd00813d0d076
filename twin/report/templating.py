"""The templates of every page. Whatever fills them stays text."""

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **content: object) -> str:
    environment = Environment(loader=PackageLoader("twin.report"), autoescape=True, undefined=StrictUndefined)
    environment.filters["number"] = _number
    return environment.get_template(template).render(content)


def _number(value: float, digits: int = 0) -> str:
    return "–" if np.isnan(value) else f"{round(value, digits) + 0:.{digits}f}".replace("-", "−")
