"""The docs' links, paths and examples agree with the product. Nothing here trains."""

import ast
import inspect
import re
import shlex
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

import rlsweep
from rlsweep.cli.main import app
from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.spec.reading import read_experiment

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
COMMANDS = get_command(app).commands
# What the examples call each object.
OBJECTS = {"rlsweep": rlsweep, "results": rlsweep.Results, "policy": LoadedPolicy}


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [text for language, text in found if language in languages]


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def command_lines(page):
    text = "\n".join(blocks(page, "sh", "text")).replace("\\\n", " ")
    return re.findall(r"^ *(?:\$ |exec )rlsweep (.*)", text, re.MULTILINE) + re.findall(
        r"^ *rlsweep (.*)", "\n".join(blocks(page, "sh")), re.MULTILINE
    )


def cases(find):
    """One for each thing that ``find`` gives for a page, named by the page."""
    found = [pytest.param(p, each, id=p.stem) for p in PAGES for each in dict.fromkeys(find(p))]
    assert found
    return pytest.mark.parametrize(("page", "text"), found)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)(.+?)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_repositorys_files_that_a_page_names_exist(page):
    pattern = r"(?<![\w/])(?:experiments|benchmarks|tests)/[\w/-]+\.(?:py|yaml)"
    named = re.findall(pattern, page.read_text(encoding="utf-8"))
    assert [path for path in named if not (ROOT / path).exists()] == []


@cases(lambda page: [text for text in blocks(page, "yaml") if "available_node_types" not in text])
def test_a_yaml_example_is_an_experiment_or_a_part_of_one(page, text, tmp_path):
    keys = YAML(typ="safe").load(text)
    required = {"env": "CartPole-v1", "steps": "100k"}
    rest = "".join(f"{key}: {value}\n" for key, value in required.items() if key not in keys)
    (file := tmp_path / "example.yaml").write_text(text + rest)
    assert read_experiment(file).variants()


@cases(command_lines)
def test_a_command_line_parses(page, text):
    name, *arguments = shlex.split(text.partition(" && ")[0], comments=True)
    given = COMMANDS[name].make_context(name, arguments).params
    if "file" in given and (ROOT / given["file"]).exists():
        assert read_experiment(ROOT / given["file"], list(given["sets"] or ())).variants()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_and_flags_in_the_text_exist(page):
    for span in spans(page):
        name = span.removeprefix("rlsweep ").split()[0]
        if span.startswith("rlsweep ") or name in COMMANDS:
            flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
            assert set(re.findall(r"(?<![\w=-])--?[a-z][a-z-]*", span)) <= flags, span


@cases(lambda page: blocks(page, "python"))
def test_a_python_example_uses_the_interface_as_it_is(page, text):
    def member(node):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in OBJECTS:
            return getattr(OBJECTS[node.value.id], node.attr)

    for node in ast.walk(ast.parse(text)):
        member(node)
        if isinstance(node, ast.Call) and (function := member(node.func)):
            signature = inspect.signature(function)
            itself = [None] * ("self" in signature.parameters)
            signature.bind(*itself, *node.args, **{k.arg: k.value for k in node.keywords})
