"""Safe reading of settings from YAML."""

import re
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sb3_uwsn.errors import ScenarioError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
"""Lists and mappings within each other. A sweep file needs about six."""


class _Extent(NamedTuple):
    """A value with its aliases written out: about how many characters it has, and how many levels."""

    size: int
    depth: int


def _refusal(problem: str, place: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place)


def _too_deep(place: Any) -> yaml.YAMLError:
    return _refusal(f"it is nested more than {MAX_DEPTH} levels deep", place)


class BoundedLoader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last, and reads no number in base 8 or 60.

    It also limits the size and the depth that a text has once its aliases are written out. Aliases of aliases grow
    exponentially, so a few hundred bytes can stand for more than any memory holds.
    """

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._depth = 0
        self._extents: dict[yaml.Node, _Extent] = {}

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        # The scanner reads ahead of compose_node, at a cost that is quadratic in the open brackets.
        if self.flow_level >= MAX_DEPTH:
            raise _too_deep(self.get_mark())
        super().fetch_flow_collection_start(token_class)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        event = self.peek_event()
        if self._depth > MAX_DEPTH:
            raise _too_deep(event.start_mark)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._extents[node] = self._measure(node)
        elif node not in self._extents:
            raise _refusal(f"*{event.anchor} is used inside itself", event.start_mark)
        return node

    def _measure(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(size=max(len(node.value), 1), depth=0)
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        parts = [self._extents[child] for child in children]
        size = 1 + sum(part.size for part in parts)
        depth = 1 + max((part.depth for part in parts), default=0)
        if depth > MAX_DEPTH:
            raise _too_deep(node.start_mark)
        if size > MAX_BYTES:
            problem = f"with its aliases written out, it has more than {MAX_BYTES:,} characters"
            raise _refusal(problem, node.start_mark)
        return _Extent(size, depth)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        is_number = isinstance(node, yaml.ScalarNode) and node.tag.endswith((":int", ":float"))
        if is_number and re.search(r"^[-+]?0\d|:", node.value):
            return node.value
        try:
            return super().construct_object(node, deep)
        except ValueError as error:  # a date such as 2013-13-01
            raise _refusal(str(error), node.start_mark) from None
        except (LookupError, AttributeError, TypeError):  # how PyYAML fails on a wrong tag, as in !!bool maybe
            problem = f"this is no {node.tag.rpartition(':')[-1]}"
            raise _refusal(problem, node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _refusal(f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes) -> Any:
    """The value that a text spells. Nothing in the text can run."""
    return yaml.load(text, BoundedLoader)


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
