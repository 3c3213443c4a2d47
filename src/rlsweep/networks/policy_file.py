"""A policy as a zip of ``policy.json`` and ``.npy`` arrays. docs/policies.md has the format."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from rlsweep.envs.faults import env_line, one_line
from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.envs.user_code import UserNetwork
from rlsweep.errors import InputError, StorageError
from rlsweep.networks.description import LSTM, Conv, Dense, Network
from rlsweep.networks.multi_policy import MultiPolicy, P, StoredPolicy, for_each_role, role_policies
from rlsweep.networks.policy import HEADS, NumpyPolicy, Policy
from rlsweep.networks.saved_encoder import (
    OnnxEncoder,
    UntrustedEncoder,
    encoder_record,
    read_encoder,
    require_packages,
)
from rlsweep.networks.user_network import UserEncoder

FORMAT_VERSION = 3
# A policy that has no user's network stays readable by releases that know of none.
_PLAIN_VERSION = 2

_MANIFEST = "policy.json"
_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    zlib.error,
)


def write_policy(policy: Policy, training: Mapping[str, np.ndarray] | None = None) -> bytes:
    """The same policy gives the same bytes. ``training`` has what only ``start_from`` reads."""
    if isinstance(policy, MultiPolicy):
        return _write_roles(policy, training or {})
    if not isinstance(policy, NumpyPolicy):
        raise TypeError(f"A policy file cannot hold a {type(policy).__name__}.")
    network, head = policy.network, policy.head
    arrays: list[np.ndarray] = []

    def plain(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        arrays.append(np.array(value, order="C"))
        return f"{len(arrays) - 1}.npy"

    kind = next(name for name, known in HEADS.items() if type(head) is known)
    shape = {"kind": kind, **plain(head)}
    shape.pop("max_hold", None)  # Only training holds actions, so the format has no such key.
    manifest = {"format_version": _PLAIN_VERSION, "actions": shape.pop("actions"), "head": shape}
    manifest |= plain(network) | {"training": dict(training or {})}
    manifest["observations"], files = plain(network.observations), dict[str, bytes]()
    if network.encoder:
        manifest["encoder"], files = encoder_record(network.encoder)
        manifest["format_version"] = FORMAT_VERSION
    else:
        del manifest["encoder"], manifest["observations"]["layout"]
    manifest |= {} if policy.greedy else {"greedy": False}
    text, buffer = json.dumps(manifest, default=plain), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w") as file:
                np.save(file, array, allow_pickle=False)
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def _write_roles(policy: MultiPolicy, training: Mapping[str, np.ndarray]) -> bytes:
    """A policy file for each role, in a zip whose manifest lists them."""
    roles = [
        {"name": role, "agents": policy.agents[role], "file": f"role-{n}.zip"}
        for n, role in enumerate(policy.policies)
    ]
    manifest = {"format_version": FORMAT_VERSION, "agents": policy.order, "roles": roles}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for n, own in enumerate(role_policies(policy)):
            data = write_policy(replace(own, greedy=policy.greedy), of_role(training, n))
            archive.writestr(zipfile.ZipInfo(f"role-{n}.zip"), data)
    return buffer.getvalue()


def of_role(training: Mapping[str, np.ndarray], index: int) -> dict[str, np.ndarray]:
    """The keys of a MultiPolicy's training arrays begin with the role's index and a slash."""
    prefix = f"{index}/"
    return {k.removeprefix(prefix): array for k, array in training.items() if k.startswith(prefix)}


def read_policy(
    data: bytes, place: str = "policy file", network: UserNetwork | None = None
) -> StoredPolicy:
    """It runs no stored code. ``network`` is the experiment's own, which gets the stored weights.

    Without that, a policy with a user's network acts only ``with_stored_code``.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _from_archive(archive, place, network)
    except _DAMAGE as error:
        cause = f"the policy is damaged or cut off ({error})."
        raise StorageError(place, cause, "Copy it again, or use the other checkpoint.") from error


def stored_network(policy: StoredPolicy) -> UserNetwork | None:
    """The code that has to be trusted before it can act."""
    encoders = (own.network.encoder for own in role_policies(policy))
    codes = [encoder.network for encoder in encoders if isinstance(encoder, UntrustedEncoder)]
    return codes[0] if codes else None


def with_stored_code(policy: P, place: str) -> P:
    """Builds any network of the user's from the file's source. The caller vouches for that."""
    return for_each_role(policy, lambda own: _with_stored_code(own, place))


def without_code(policy: P, place: str) -> P:
    """With any network of the user's as an ONNX model."""
    return for_each_role(policy, lambda own: _without_code(own, place))


def _with_stored_code(policy: NumpyPolicy, place: str) -> NumpyPolicy:
    if not isinstance(stored := policy.network.encoder, UntrustedEncoder):
        return policy
    require_packages(place, "torch")
    encoder, codec = UserEncoder(stored.network, stored.weights), policy.observations
    try:
        encoder(codec, codec.encode(codec.space().sample())[None])
    except Exception as error:
        where = f" at {line}" if (line := env_line(error)) else ""
        cause = f"the stored network {stored.network.name} raised {one_line(error)}{where}"
        raise InputError(place, cause, "Install the packages that it was trained with.") from error
    return replace(policy, network=replace(policy.network, encoder=encoder))


def _without_code(policy: NumpyPolicy, place: str) -> NumpyPolicy:
    if (encoder := policy.network.encoder) is None or isinstance(encoder, OnnxEncoder):
        return policy
    require_packages(place, "onnx", "onnxruntime")
    from rlsweep.networks.saved_as_onnx import encoder_model

    model = encoder_model(encoder, policy.observations, place)
    encoder = OnnxEncoder(encoder.network, encoder.weights, model=model)
    return replace(policy, network=replace(policy.network, encoder=encoder))


def save_policy(policy: Policy, path: Path) -> Path:
    """Returns where. As in Stable-Baselines3, ``.zip`` is added to a name that has no suffix."""
    path = path.expanduser()
    if path.suffix.lower() not in ("", ".zip") or path.is_dir():
        raise InputError(str(path), "a policy is saved as one zip.", "End its name in .zip.")
    path = path if path.suffix else path.with_suffix(".zip")
    is_ours = isinstance(policy, StoredPolicy)
    data = write_policy(without_code(cast(StoredPolicy, policy), str(path)) if is_ours else policy)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        cause = f"this could not be written: {error.strerror or error}."
        raise InputError(str(path), cause, "Choose another place.") from error
    return path


def open_policy(path: Path) -> StoredPolicy:
    """Reads what ``save_policy`` wrote."""
    try:
        data = path.expanduser().read_bytes()
    except OSError as error:
        cause = f"this could not be read: {error.strerror or error}."
        raise InputError(str(path), cause, "Name the file that policy.save wrote.") from error
    policy = checked_policy(data, str(path))
    if role_policies(policy)[0].network.encoder:
        require_packages(str(path), "onnxruntime")
    return policy


def checked_policy(data: bytes, place: str) -> StoredPolicy:
    """``read_policy`` for a file that the user named, which may be anything."""
    if is_sb3_model(data):
        remedy = "Load it with Stable-Baselines3. To compare with it, list it under baselines."
        raise InputError(place, "this is a Stable-Baselines3 model, not a policy of ours.", remedy)
    names = _names(data)
    if not data.startswith(b"PK") or (names and _MANIFEST not in names):
        remedy = "Name the file that policy.save or `rlsweep export` wrote."
        raise InputError(
            place, f"this is not a zip with a {_MANIFEST}, so it is no policy.", remedy
        )
    try:
        policy = read_policy(data, place)
    except StorageError as error:
        remedy = error.remedy.replace("use the other checkpoint", "save it again")
        raise InputError(place, error.cause, remedy) from error
    if network := stored_network(policy):
        cause = f"this is a trial's own file, which holds the code of the network {network.name}."
        remedy = "Name its results folder, or a zip that `rlsweep export` has written from that."
        raise InputError(place, cause, remedy)
    return policy


def is_sb3_model(data: bytes) -> bool:
    return {"data", "policy.pth"} <= _names(data)


def _names(data: bytes) -> set[str]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return set(archive.namelist())
    except _DAMAGE:
        return set()


def played(data: bytes, *, greedy: bool) -> bytes:
    """The same policy file, set to play greedily or to sample."""
    return write_policy(replace(read_policy(data), greedy=greedy), read_training_arrays(data))


def read_training_arrays(data: bytes) -> dict[str, np.ndarray]:
    """For a file that ``read_policy`` accepts. Format 1 has none."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        manifest = json.loads(archive.read(_MANIFEST))
        found = {key: _array(archive, name) for key, name in manifest.get("training", {}).items()}
        for n, role in enumerate(manifest.get("roles", ())):
            own = read_training_arrays(archive.read(role["file"]))
            found |= {f"{n}/{key}": array for key, array in own.items()}
        return found


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)


def _from_archive(archive: zipfile.ZipFile, place: str, own: UserNetwork | None) -> StoredPolicy:
    manifest = json.loads(archive.read(_MANIFEST))
    if (version := manifest["format_version"]) > FORMAT_VERSION:
        cause = f"the policy has format {version}, and this rlsweep reads {FORMAT_VERSION}."
        raise StorageError(place, cause, "Upgrade rlsweep.")
    if "roles" in manifest:
        return _roles_from(archive, manifest, place, own)

    def loaded(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: loaded(inner) for key, inner in value.items()}
        if isinstance(value, str) and value.endswith(".npy"):
            return _array(archive, value)
        return value

    memory, encoder = loaded(manifest.get("memory")), None
    if record := manifest.get("encoder"):
        weights = loaded(record["weights"])
        encoder = UserEncoder(own, weights) if own else read_encoder(record, weights, archive.read)
    network = Network(
        ObservationCodec.from_json(manifest["observations"]),
        tuple(Dense(**loaded(layer)) for layer in manifest["layers"]),
        manifest["activation"],
        tuple(tuple(Conv(**loaded(conv)) for conv in convs) for convs in manifest["cameras"]),
        loaded(manifest["mean"]),
        loaded(manifest["scale"]),
        LSTM(**{name: Dense(**part) for name, part in memory.items()}) if memory else None,
        encoder,
    )
    head = loaded(manifest.get("head", {"kind": "greedy"}))
    actions = ActionCodec.from_json(manifest["actions"])
    return NumpyPolicy(
        network, HEADS[head.pop("kind")](actions, **head), manifest.get("greedy", True)
    )


def _roles_from(
    archive: zipfile.ZipFile, manifest: dict[str, Any], place: str, own: UserNetwork | None
) -> MultiPolicy:
    policies, agents, order = dict[str, NumpyPolicy](), {}, tuple(manifest["agents"])
    for role in manifest["roles"]:
        policy = read_policy(archive.read(role["file"]), place, own)
        if isinstance(policy, MultiPolicy):
            raise ValueError("a role holds roles")
        policies[role["name"]], agents[role["name"]] = policy, tuple(role["agents"])
    if len(policies) < 2 or sorted(a for some in agents.values() for a in some) != sorted(order):
        raise ValueError("its roles do not match its agents")
    # Trust is given to the first role's code, so no other role may bring its own.
    codes = [stored_network(policy) for policy in policies.values()]
    if any(code != codes[0] for code in codes):
        raise ValueError("its roles have different networks")
    return MultiPolicy(policies, agents, order, policy.greedy)
