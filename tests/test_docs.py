"""The manual's links lead somewhere, and it says of the commands what they say of themselves."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from wsimil.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.relative_to(ROOT).as_posix())


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(path):
    """The relative ones, each as its file and anchor."""
    for target in re.findall(r'(?:\]\(|src=")([^\s)"]+)', prose(path)):
        if "://" not in target:
            file, _, anchor = target.partition("#")
            yield (path.parent / file).resolve() if file else path, anchor


def anchors(path):
    """As GitHub makes them from the headings."""
    titles = re.findall(r"^#+ (.+)", prose(path), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@every_page
def test_links_and_anchors_resolve(path):
    for file, anchor in links(path):
        assert file.exists()
        assert not anchor or anchor in anchors(file)


def test_the_readmes_list_every_page_and_example():
    for readme, pattern in (("README.md", "docs/*.md"), ("examples/README.md", "examples/*.[ps][yh]")):
        assert {path.resolve() for path in ROOT.glob(pattern)} <= {file for file, _ in links(ROOT / readme)}


@every_page
def test_the_commands_shown_take_their_options(path):
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(r"(?:^    |`)wsimil ([a-z]+)([^`#|\n]*)", prose(path), flags=re.MULTILINE):
        known = {word for option in commands[name].params for word in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", rest)) <= known | {"--help"}


def test_the_command_reference_is_up_to_date():
    command = [sys.executable, "-X", "utf8", "-m", "typer", "wsimil.cli.app", "utils", "docs", "--name", "wsimil"]
    fresh = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, cwd=ROOT).stdout
    page, _, signature = (ROOT / "docs/commands.md").read_text("utf-8").rpartition("Written by `make docs`")
    # Each release of typer lays the page out in its own way, so under another only the names can be compared.
    compared = r".+" if typer.__version__ in signature.split() else r"^## .+|^\* `--[\w-]+"
    written, expected = (re.findall(compared, text.partition("\n")[2], flags=re.MULTILINE) for text in (page, fresh))
    assert written == expected, "docs/commands.md is out of date. Run `make docs`."
