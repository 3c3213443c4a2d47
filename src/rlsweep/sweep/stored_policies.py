"""Finding a stored policy, reading it and exporting it. Only a user's own network needs torch."""

from importlib.util import find_spec
from pathlib import Path

from rlsweep.analysis.ranking import top_trial
from rlsweep.errors import InputError
from rlsweep.networks.loaded import policy_for
from rlsweep.networks.multi_policy import MultiPolicy, StoredPolicy
from rlsweep.networks.policy import NumpyPolicy
from rlsweep.networks.policy_file import read_policy, save_policy, with_stored_code
from rlsweep.results.frames import StoredSweep
from rlsweep.results.outputs import writing
from rlsweep.results.records import VariantRecord
from rlsweep.results.store import Store
from rlsweep.results.trust import require_trusted_network
from rlsweep.spec.trial import Trial

WHICH = {
    "best": "It is the last one, which the table scores, unless an earlier one proved "
    "better on new episodes.",
    "last": "It is the one that training ended with, which the table scores.",
}


def require_checkpoint(store: Store, checkpoint: str) -> None:
    if checkpoint not in WHICH:
        cause = f"there is no {checkpoint!r} checkpoint."
        raise InputError(store.folder.location, cause, "Choose best or last.")


def find_trial(store: Store, trial_id: str | None, checkpoint: str) -> Trial[VariantRecord]:
    """By default the top one. Raises InputError unless it has saved that policy."""
    place, trials = store.folder.location, {t.id: t for t in store.sweep().all_trials()}
    require_checkpoint(store, checkpoint)
    if trial_id is None:
        trial_id = top_trial(StoredSweep.open(store))
    elif trial_id not in trials:
        remedy = "`rlsweep table --trials` lists them."
        raise InputError(place, f"there is no trial {trial_id}.", remedy)
    manifest = store.manifest(trial_id)
    if checkpoint not in manifest.policies:
        cause = f"trial {trial_id} has saved no policy yet; it is {manifest.status}."
        raise InputError(place, cause, "Run the experiment again, or choose another trial.")
    return trials[trial_id]


def policy_of(store: Store, trial_id: str, checkpoint: str) -> StoredPolicy:
    name, data = store.policy(trial_id, checkpoint)
    require_trusted_network(store, data, place := store.folder.place(f"trials/{trial_id}/{name}"))
    return with_stored_code(read_policy(data, place), place)


def agents_policy(
    store: Store, trial: Trial[VariantRecord], checkpoint: str, agent: str | None
) -> NumpyPolicy:
    """That of an agent or a role, which may be left out if the trial has only one."""
    recipe = store.sweep().envs[trial.variant.env_key].recipe
    names = [name for role in recipe.get("roles", ()) for name in (*role["agents"], role["name"])]
    policy = policy_of(store, trial.id, checkpoint)
    return policy_for(policy, agent, store.folder.location, [*filter(None, dict.fromkeys(names))])


def export_policy(
    store: Store, trial_id: str | None, checkpoint: str, output: Path, agent: str | None = None
) -> list[str]:
    """Write an ONNX model or a policy file. Returns the lines that describe it."""
    if (kind := output.suffix.lower()) not in (".onnx", ".zip"):
        cause, remedy = "export writes ONNX or a policy file.", "End its name in .onnx or .zip."
        raise InputError(str(output), cause, remedy)
    if kind == ".onnx" and find_spec("onnx") is None:
        raise InputError("export", "this needs onnx.", "Install it: pip install onnx")
    trial = find_trial(store, trial_id, checkpoint)
    of_agent = "" if agent is None else f", for {agent}"
    lines = [f"The {checkpoint} policy of trial {trial.id}{of_agent}:"]
    if kind == ".zip":
        policy = (
            policy_of(store, trial.id, checkpoint)
            if agent is None
            else agents_policy(store, trial, checkpoint, agent)
        )
        save_policy(policy, output)
        lines.append("  `rlsweep.load_policy` reads it, with no results folder.")
        if isinstance(policy, MultiPolicy):
            lines.append(f"  It holds each role's, chosen by `agent=`: {', '.join(policy.agents)}.")
    else:
        from rlsweep.networks.onnx_graph import signature, to_onnx

        policy = agents_policy(store, trial, checkpoint, agent)
        model = to_onnx(policy, str(output))
        with writing(output):
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(model)
        lines += [f"  {line}" for line in signature(model)]
    if not policy.greedy:
        lines.append("It samples its actions, as it did when it was scored.")
    return [*lines, WHICH[checkpoint]]
