"""Filling in the HTML pages, which share one frame and stylesheet."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from sb3_uwsn import __version__
from sb3_uwsn.evaluation.export import number


def render_page(package: str, template: str, /, **values: Any) -> str:
    """A page from a package's ``templates`` folder, which may extend ``base.html``. Values stay text."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader(__package__)])
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["number"] = number
    return templates.get_template(template).render(version=__version__, **values)
