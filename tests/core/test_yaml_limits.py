"""A small text cannot stand for a huge or endless value."""

import pytest

from sb3_uwsn.cli.options import parse_changes
from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.yaml_files import read_yaml


def aliases(first, template, levels):
    """Values of which each holds the one before it, where the template has a star."""
    later = (f"&a{level + 1} " + template.replace("*", f"*a{level}") for level in range(levels))
    return f"[&a0 {first}, {', '.join(later)}]"


REFUSED = {
    "lists of lists": (aliases("[x]", "[*, *, *, *, *, *, *, *, *]", 12), "aliases written out"),
    "merged mappings": (aliases("{x: 1}", "{<<: [*, *, *, *, *, *, *, *, *]}", 12), "aliases written out"),
    "a long text, many times": (aliases("x" * 5000, "[*, *, *, *, *, *, *]", 3), "aliases written out"),
    "a chain of aliases": (aliases("[x]", "[*]", 2000), "levels deep"),
    "a list inside itself": ("&a [*a]", "inside itself"),
    "a mapping inside itself": ("&a {<<: *a}", "inside itself"),
    "brackets": ("[" * 100_000 + "]" * 100_000, "levels deep"),
    "braces": ("{a: " * 2000 + "}" * 2000, "levels deep"),
    "dashes": ("\n" + "- " * 2000, "levels deep"),
    "a wrong tag": ("!!bool maybe", "no bool"),
    "a wrong date": ("!!timestamp noon", "no timestamp"),
    "a list for a mapping": ("!!map [1]", "expected a mapping"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_and_a_setting_are_refused_with_the_cause(tmp_path, case):
    text, cause = REFUSED[case]
    (tmp_path / "scenario.yaml").write_text(f"origin: {text}")
    with pytest.raises(InputError, match=cause):
        read_yaml(tmp_path / "scenario.yaml")
    with pytest.raises(InputError, match=cause) as raised:
        parse_changes([f"origin={text}"])
    assert len(str(raised.value)) < 300


def test_a_key_of_many_dots_is_refused():
    with pytest.raises(InputError, match="levels deep"):
        parse_changes(["a." * 2000 + "a=1"] * 2)


def test_ordinary_aliases_still_read(tmp_path):
    (tmp_path / "sweep.yaml").write_text("a: &base {n_nodes: 9, size: [1, 2]}\nb: {<<: *base, n_nodes: 4}\nc: *base")
    base = {"n_nodes": 9, "size": [1, 2]}
    assert read_yaml(tmp_path / "sweep.yaml") == {"a": base, "b": base | {"n_nodes": 4}, "c": base}
