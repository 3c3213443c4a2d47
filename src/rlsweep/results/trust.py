"""What this user lets a results folder make them run or obey.

Anyone may have written a folder, so nothing in one can vouch for it. The user's config folder
holds a digest of each env and network that they have run, each job that they have submitted and
whatever they have said that they trust. Digests are of content: a folder may be moved, fetched or
written by a cluster, and an edit of it matches none.
"""

import hashlib
import json
import os
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlsweep.errors import InputError
from rlsweep.results.records import EnvRecord, SweepRecord
from rlsweep.results.store import Store

if TYPE_CHECKING:
    from rlsweep.envs.loading.resolved import ResolvedEnv
    from rlsweep.envs.user_code import UserNetwork


def trusted_folder() -> Path:
    for name in "XDG_CONFIG_HOME", "APPDATA":
        # A relative path could lead into the very folder that is in doubt.
        if (config := Path(os.environ.get(name, ""))).is_absolute():
            return config / "rlsweep/trusted"
    return Path.home() / ".config/rlsweep/trusted"


def is_trusted(content: Any) -> bool:
    with suppress(OSError, RuntimeError):
        return _entry(content).is_file()
    return False


def trust(content: Any) -> None:
    """A file for each digest, so that runs which begin together need no lock."""
    try:
        trusted_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _entry(content).touch()
    except (OSError, RuntimeError) as error:  # The second says that there is no home folder.
        cause = f"what you trust cannot be recorded: {error}"
        remedy = "Set XDG_CONFIG_HOME to a folder of your own."
        raise InputError("your config folder", cause, remedy) from error


def trust_own(content: Any) -> None:
    """Training needs no trust, so a home folder that cannot be written does not stop it."""
    with suppress(InputError):
        trust(content)


def trust_own_envs(envs: Iterable["ResolvedEnv"]) -> None:
    """For envs that were loaded from the user's own experiment, never from a results folder."""
    for env in envs:
        as_stored = json.loads(EnvRecord(recipe=env.to_json(), sources=[]).to_bytes())["recipe"]
        trust_own(env_content(as_stored, env.sources))


def trusted_env(store: Store, sweep: SweepRecord, key: str) -> "ResolvedEnv":
    """The only way from a stored env to one that can be built."""
    from rlsweep.envs.loading.resolved import ResolvedEnv

    recipe, sources = sweep.envs[key].recipe, store.sources(sweep, key)
    env = ResolvedEnv.from_json(recipe, sources)
    if not (_is_gymnasiums(recipe) or is_trusted(env_content(recipe, sources))):
        location = store.folder.location
        raise InputError(
            location,
            "this would run the env's code as the folder has it, and you have not run that code "
            "from this account.",
            f"If the folder is yours, or you trust who made it: {trust_command(location)}",
        )
    return env


def trust_own_networks(networks: Iterable["UserNetwork | None"]) -> None:
    """For those of the user's own experiment."""
    for network in filter(None, networks):
        trust_own(network_content(network))


def require_trusted_network(store: Store, data: bytes, place: str) -> None:
    """For a policy file of this folder, before it is played ``with_stored_code``."""
    from rlsweep.networks.policy_file import read_policy, stored_network

    network, location = stored_network(read_policy(data, place)), store.folder.location
    if network and not is_trusted(network_content(network)):
        raise InputError(
            location,
            f"this would run the code of the network {network.name} as the folder has it, and you "
            "have not run that code from this account.",
            f"If the folder is yours, or you trust who made it: {trust_command(location)}",
        )


def trust_stored_networks(store: Store, sweep: SweepRecord) -> list[str]:
    """Those in the policies that the folder has now. Returns a line for each."""
    from rlsweep.networks.policy_file import read_policy, stored_network

    lines = []
    for trial in (each for each in sweep.all_trials() if each.variant.settings.get("network")):
        for which in store.manifest(trial.id).policies:
            name, data = store.policy(trial.id, which)
            policy = read_policy(data, store.folder.place(f"trials/{trial.id}/{name}"))
            if network := stored_network(policy):
                trust(network_content(network))
                lines.append(f"the network {network.name}, with the code in its policy files")
    return lines


def network_content(network: "UserNetwork") -> Any:
    from rlsweep.networks.saved_encoder import network_record

    record, files = network_record(network)
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return ["network", json.loads(json.dumps(record)), digests]


def trust_command(location: str) -> str:
    return f"rlsweep trust {shlex.quote(location)}"


def env_content(recipe: Mapping[str, Any], sources: Mapping[str, bytes]) -> Any:
    """All that decides what building an env runs: what is called, and where imports are found."""
    files = {name: hashlib.sha256(data).hexdigest() for name, data in sources.items()}
    # The rest of a snapshot only notices changes, and a cluster's head may add to it.
    places = [
        recipe["snapshot"][key] for key in ("root", "folders", "modules", "data", "working_dir")
    ]
    return ["env", recipe["blueprint"], places, files]


def _is_gymnasiums(recipe: Mapping[str, Any]) -> bool:
    """Whether it names one of Gymnasium's own envs, and nothing else to import, call or open."""
    from gymnasium import registry

    factory, spec = recipe["blueprint"], registry.get(recipe["blueprint"]["target"])
    if factory["kind"] != "id" or not str(spec and spec.entry_point).startswith("gymnasium.envs."):
        return False
    assert spec is not None
    registration = json.loads(factory.get("registration") or "{}")
    calls = {"entry_point": spec.entry_point, "vector_entry_point": spec.vector_entry_point}
    plain = "kind", "target", "registration", "max_episode_steps", "vectorize"
    return not (
        any(value for name, value in factory.items() if name not in plain)
        or any(recipe["snapshot"].values())
        or any(registration.get(name) not in (None, own) for name, own in calls.items())
        or registration.get("kwargs", {}) not in ({}, spec.kwargs)
        or registration.get("additional_wrappers")
    )


def _entry(content: Any) -> Path:
    text = json.dumps(content, sort_keys=True)
    return trusted_folder() / hashlib.sha256(text.encode()).hexdigest()
