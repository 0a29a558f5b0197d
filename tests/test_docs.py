"""The code in the README and the tutorials runs, and every command that the manual shows is one that exists."""

import argparse
import re
import shlex
from functools import partialmethod
from pathlib import Path

import pytest
import typer

from sb3_uwsn import D3QNPER, cli
from sb3_uwsn.evaluation import comparison
from sb3_uwsn.schedulers.watch import tuning

ROOT = Path(__file__).parents[1]
EXECUTED = [ROOT / "README.md", *sorted(ROOT.glob("docs/tutorials/*.md"))]
PAGES = [*EXECUTED, *sorted(ROOT.glob("docs/*.md"))]
MOST_EPISODES, STEPS_OF_LEARNING = 8, 64

# Commands that begin so are run too, in the folder that the page's code has filled.
CHEAP = {"first-training": "compare", "your-array": "compare", "live-use": "track"}


def blocks(page, languages):
    """The page's fenced blocks, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(rf"^```(?:{languages})\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def commands(page):
    """The arguments of each command in a shell block, and of each in the text that has an option."""
    shell = "\n".join(blocks(page, "bash|console|sh")).replace("\\\n", " ")
    lines = re.findall(r"^(?:\$ )?\S*sb3-uwsn (.+)", shell, re.MULTILINE)
    lines += re.findall(r"`sb3-uwsn ([^`]* --[^`]+)`", page.read_text(encoding="utf-8"))
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def cut_short(monkeypatch, tmp_path):
    """The pages show real budgets. Here each training stops soon after its first updates, and episodes are few."""

    def learn(model, whole, total_timesteps, *arguments, **keywords):
        return whole(model, min(total_timesteps, model.learning_starts + STEPS_OF_LEARNING), *arguments, **keywords)

    seeds = comparison.episode_seeds
    monkeypatch.setattr(D3QNPER, "learn", partialmethod(learn, D3QNPER.learn))
    monkeypatch.setattr(comparison, "episode_seeds", lambda n, seed=0: seeds(min(n, MOST_EPISODES), seed))
    monkeypatch.setattr(tuning, "BUDGET", 1)
    monkeypatch.setattr(tuning, "EPISODE_STEPS", 300)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in EXECUTED if blocks(page, "python")], ids=lambda page: page.stem)
def test_the_code_of_a_page_runs(page, cut_short, capsys):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)
    if page.stem == "your-array":
        assert re.search(r"the first battery runs out after [\d,]+ days", capsys.readouterr().out)
    if page.stem in CHEAP:
        cli.app(next(words for words in commands(page) if words[0] == CHEAP[page.stem]), standalone_mode=False)
        assert list(Path().glob("*/**/report.html"))


class Parsed(BaseException):
    """Stops one of the zoo's scripts once it has read its flags."""


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_the_commands_of_a_page_parse(page, monkeypatch, tmp_path):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(*arguments):
        parse(*arguments)
        raise Parsed

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    monkeypatch.chdir(tmp_path)
    known = typer.main.get_command(cli.app).commands
    for name, *words in commands(page):
        if "--help" in (name, *words):
            assert name in (*known, "--help")
        elif known[name].make_context(name, words.copy()).args:  # flags that are passed on to the zoo
            with pytest.raises(Parsed):
                cli.app([name, *words], standalone_mode=False)


def test_every_command_is_shown():
    shown = {words[0] for page in PAGES for words in commands(page)}
    assert shown >= set(typer.main.get_command(cli.app).commands)
