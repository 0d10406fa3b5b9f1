"""The manual and the help texts against the commands that they describe."""

import argparse
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = {
    path.stem: f"{path.parents[1].name}.commands.{path.stem}"
    for package in ("edge", "calibration", "hil")
    for path in (ROOT / package / "commands").glob("[!_]*.py")
}


def parse_examples(text):
    """Parse each line that is an `eyesup` command, and give the commands' names."""
    names = []
    for block in re.findall(
        r"^```sh\n(?s:.*?)^```|^ {2,}eyesup .*", text.replace("\\\n", ""), re.M
    ):
        for line in re.findall(r"^ *eyesup (.*)", block, re.M):
            name, *words = shlex.split(re.split(r" [>|&] ", line)[0], comments=True)
            parser = argparse.ArgumentParser(prog=f"eyesup {name}")
            import_module(COMMANDS[name]).add_arguments(parser)
            parser.parse_args(words)
            names.append(name)
    return names


@pytest.mark.parametrize("name", sorted(COMMANDS))
def test_each_help_has_an_example_that_parses(name):
    assert name in parse_examples(import_module(COMMANDS[name]).__doc__)


def test_the_manuals_commands_parse():
    assert len([name for page in PAGES for name in parse_examples(page.read_text())]) > 20


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_ticks_example_prints_what_it_says(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/warnings.md").read_text(), re.S)
    exec(code)
    assert capsys.readouterr().out == code.rpartition("# ")[2]


def test_help_loads_no_command_and_no_library():
    code = "import sys; from edge.cli import main; main([]); print(*sys.modules, file=sys.stderr)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(name in run.stdout for name in COMMANDS)
    assert not {"numpy", "can", *COMMANDS.values()} & set(run.stderr.split())
