"""docs/stable-baselines3.md agrees with Stable-Baselines3's source, our settings and our hints."""

import ast
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

import rlsweep
from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.errors import InputError
from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.spec.reading import read_experiment
from rlsweep.spec.settings import Settings

PAGE = (Path(__file__).parents[2] / "docs" / "stable-baselines3.md").read_text(encoding="utf-8")
CALLS, SETTINGS = re.search(r"## Calls(.*)## Settings(.*)", PAGE, re.DOTALL).groups()
ALL = ["ppo", "dqn", "sac", "td3", "ddpg"]


def rows(section):
    lines = [line for line in section.splitlines() if line.startswith("| `")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def names(cell):
    return re.findall(r"`(.+?)`", cell)


# For an algorithm and a name of theirs: our key or None, and whether the value needs a change.
MAPPED = {
    (algorithm, name): (names(rest[0])[0], bool(rest[1])) if len(rest) == 2 else (None, False)
    for theirs, of, *rest in rows(SETTINGS)
    for name in names(theirs)
    for algorithm in (ALL if of == "all" else of.lower().split(", "))
}


def settings(algorithm, **more):
    experiment = {"env": "CartPole-v1", "algorithm": algorithm, "steps": 1000, **more}
    return read_experiment(experiment).variants()[0].settings


def keys(algorithm):
    written = settings(algorithm).as_written()
    sections = {name: part for name, part in written.items() if isinstance(part, dict)}
    return {*written, *(f"{name}.{key}" for name, part in sections.items() for key in part)}


def source_of(package):
    """Its folder. The files are read, since importing them would load torch."""
    if not (spec := find_spec(package)):
        pytest.skip(f"{package} is not installed")
    return Path(spec.origin).parent


@pytest.mark.parametrize("algorithm", ALL)
def test_every_argument_of_their_constructor_has_a_row(algorithm):
    file = source_of("stable_baselines3") / algorithm / f"{algorithm}.py"
    nodes = ast.walk(ast.parse(file.read_text(encoding="utf-8")))
    [constructor] = [node for node in nodes if getattr(node, "name", "") == "__init__"]
    arguments = {argument.arg for argument in constructor.args.args}
    listed = {name for of, name in MAPPED if of == algorithm}
    assert arguments - listed == {"self", "_init_setup_model"}


def test_their_names_are_in_their_source():
    files = [f for p in ("stable_baselines3", "sb3_contrib") for f in source_of(p).rglob("*.py")]
    words = set(re.findall(r"\w+", " ".join(f.read_text(encoding="utf-8") for f in files)))
    calls = [re.findall(r"\w+", name) for theirs, _ in rows(CALLS) for name in names(theirs)]
    assert {name for _, name in MAPPED}.union(*calls) - words == set()


@pytest.mark.parametrize("algorithm", ALL)
def test_typing_their_name_gets_the_pages_answer(algorithm):
    real = keys(algorithm)
    for (of, name), (ours, differs) in MAPPED.items():
        if of != algorithm:
            continue
        assert ours is None or ours in real, name
        if ours in (name, f"params.{name}"):
            continue
        with pytest.raises(InputError) as caught:
            settings(algorithm, params={name: 1})
        hint = re.match(r"Did you mean (\S+)\?(.*)", caught.value.remedy)
        assert ((hint[1], bool(hint[2])) if hint else (None, False)) == (ours, differs), name


def test_our_names_are_real():
    objects = {"rlsweep": rlsweep, "results": rlsweep.Results, "policy": LoadedPolicy}
    spans = [name for _, ours in rows(CALLS) for name in names(ours)]
    used = re.findall(r"^(rlsweep|results|policy)\.(\w+)", "\n".join(spans), re.MULTILINE)
    assert used and [pair for pair in used if not hasattr(objects[pair[0]], pair[1])] == []
    real = {"sweep", "search", *Settings.model_fields}.union(*map(keys, ALGORITHMS))
    plain = {span for span in spans if re.fullmatch(r"[a-z_]+", span)}
    assert (plain | set(re.findall(r"`(params\.\w+)`", PAGE))) - real == {"info_keywords"}
