"""Filling in the HTML pages, which share one frame and stylesheet."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from sb3_uwsn import __version__
from sb3_uwsn.evaluation.export import number
from sb3_uwsn.scenario.parts import CLASS
from sb3_uwsn.scenario.settings import Scenario

_MOST_LISTED = 100


def render_page(package: str, template: str, /, **values: Any) -> str:
    """A page from a package's ``templates`` folder, which may extend ``base.html``. Values stay text."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader(__package__)])
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["number"] = number
    return templates.get_template(template).render(version=__version__, **values)


def settings_text(scenario: Scenario, tracker_name: str | None = None) -> str:
    """A scenario as YAML, for the foot of a page.

    :param tracker_name: That of the user's own tracker, if it had one.
    """
    settings = _for_readers(scenario.model_dump(mode="json"))
    if isinstance(settings["layout"], dict):  # the file or the array has settled these
        settings = {key: value for key, value in settings.items() if key not in ("n_nodes", "field_size")}
    settings["tracker"] = tracker_name or settings["tracker"]
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _for_readers(value: Any, key: str = "") -> Any:
    """Settings without long arrays, and without folders: the page may be passed on, and they tell a reader nothing."""
    if isinstance(value, dict):
        return {name: _for_readers(setting, name) for name, setting in value.items()}
    if key in ("path", CLASS) and isinstance(value, str):
        return Path(value).name
    if isinstance(value, list) and (values := np.array(value, object)).size > _MOST_LISTED:
        return f"{' by '.join(map(str, values.shape))} values"
    return value
