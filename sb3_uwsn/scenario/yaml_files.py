"""Safe reading of settings from YAML."""

import re
from pathlib import Path
from typing import Any

import yaml

from sb3_uwsn.errors import ScenarioError

MAX_BYTES = 1_000_000


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last, and reads no number in base 8 or 60."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag.endswith((":int", ":float")) and re.search(r"^[-+]?0\d|:", str(node.value)):
            return node.value
        try:
            return super().construct_object(node, deep)
        except ValueError as error:  # a date such as 2013-13-01
            raise yaml.MarkedYAMLError(problem=str(error), problem_mark=node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes) -> Any:
    """The value that a text spells. Nothing in the text can run."""
    return yaml.load(text, _Loader)


def read_yaml(path: str | Path) -> dict[str, Any]:
    """The mapping in a YAML file. Nothing in the file can run."""
    try:
        with Path(path).expanduser().open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ScenarioError(f"{path}: a settings file may hold at most {MAX_BYTES:,} bytes")
        values = parse_yaml(text)
    except OSError as error:
        raise ScenarioError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise ScenarioError(f"{path} is not valid YAML: {line}{cause}") from None
    except yaml.YAMLError:
        raise ScenarioError(f"{path} is not valid YAML: save it as plain text in UTF-8") from None
    if not isinstance(values, dict | None):
        raise ScenarioError(f"{path}: expected lines of the form 'key: value', with a space after the colon")
    return {str(key): value for key, value in (values or {}).items()}
