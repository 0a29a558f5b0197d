"""A MkDocs hook. The docstrings use Sphinx's roles and ``::``, as Stable-Baselines3's do; show them plainly."""

import re

_ROLE = re.compile(r":(?:attr|class|data|func|meth|mod):<code>(?:~[\w.]*\.)?")


def on_page_content(html: str, **_: object) -> str:
    return _ROLE.sub("<code>", html).replace("::</p>", ":</p>")
