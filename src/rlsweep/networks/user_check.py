"""Tries a user's Module on the env's observations, and names the line that would spoil training."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import nn

from rlsweep.envs.faults import definition_line, env_line, is_env_fault, one_line, return_line
from rlsweep.envs.loading.importer import set_aside
from rlsweep.envs.loading.lookup import suggestion
from rlsweep.envs.spaces import ObservationCodec
from rlsweep.envs.spaces.observations import key_name
from rlsweep.envs.user_code import UserNetwork
from rlsweep.errors import InputError
from rlsweep.networks.tracing import Call, Trace, differs, weights_behind
from rlsweep.networks.user_module import batch_of, build
from rlsweep.networks.user_network import NetworkReport

# Few layers have this size, so a batch's axis is not taken for another.
_BATCH = 7


def check_network(
    network: UserNetwork, codec: ObservationCodec, rows: np.ndarray, places: Mapping[str, str]
) -> NetworkReport:
    """Raises InputError. ``places`` has those of ``network`` and ``network_config.KEY``."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        check = _Check(network, codec, places)
        # From all over the play, and different wherever the env allows.
        distinct = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        spread = distinct[np.linspace(0, len(distinct) - 1, 2 * _BATCH).round().astype(int)]
        batch, others = spread[::2], spread[1::2]
        features = check.shapes(batch, rows)
        check.repeats(batch)
        check.rows_stay_apart(batch, others)
        warnings = check.gradients(batch)
        with check.blamed("on observation_space.sample(), which sizes the heads, "):
            build(network, codec)
        calls = check.run(batch[:1]).calls
    kept = (c.output for c in calls if c.output is not None and c.value is not None)
    # By address, since a view takes no memory of its own.
    activations = sum(
        {t.untyped_storage().data_ptr(): t.numel() for t in kept if t.grad_fn}.values()
    )
    weights = sum(parameter.numel() for parameter in check.module.parameters())
    return NetworkReport(features, weights, activations, warnings)


class _Check:
    def __init__(
        self, network: UserNetwork, codec: ObservationCodec, places: Mapping[str, str]
    ) -> None:
        self.name, self.codec, self.place = network.name, codec, places["network"]
        with set_aside(), network.code.imported() as make:
            self.defined = definition_line(make) or self.place
            self._require_arguments(make, network.config, places)
        with self.blamed("building "):
            module = network.build(codec.space())
        if not isinstance(module, nn.Module):
            cause = f"{self.name} gives a {type(module).__name__}, which is no torch Module."
            raise InputError(self.defined, cause, "Derive it from torch.nn.Module.")
        self.module, self.returns = module, return_line(module.forward) or self.defined

    def _require_arguments(
        self, make: Any, config: Mapping[str, Any], places: Mapping[str, str]
    ) -> None:
        signature = inspect.signature(make)
        kinds = {each.kind for each in signature.parameters.values()}
        known = list(signature.parameters)[1:]
        for key in () if inspect.Parameter.VAR_KEYWORD in kinds else config:
            if key not in known:
                remedy = suggestion(key, known, f"It takes {', '.join(known) or 'none'}.")
                cause = f"{self.name} has no argument {key}."
                raise InputError(places[f"network_config.{key}"], cause, remedy)
        try:
            signature.bind(None, **config)
        except TypeError as error:
            cause = f"{self.name}(observation_space, **network_config) cannot be called: {error}."
            remedy = "Take the space as its first argument, and set the others in network_config."
            raise InputError(self.defined, cause, remedy) from None

    @contextmanager
    def blamed(self, when: str, remedy: str = "") -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not is_env_fault(error):
                raise
            cause = f"{when}{self.name} raised {one_line(error)}"
            remedy = remedy or f"The observation space is {self.codec.space()}."
            raise InputError(env_line(error) or self.defined, cause, remedy) from error

    def fault(self, call: Call | None, cause: str, remedy: str) -> InputError:
        if call is None:
            return InputError(self.returns, f"{self.name} {cause}.", remedy)
        return InputError(
            call.line or self.defined, f"in {self.name}, {call.name} {cause}.", remedy
        )

    def given(self, rows: np.ndarray) -> str:
        leaves = zip(self.codec.parts, self.codec.leaves(rows), strict=True)
        named = (f"{key_name(p.path)} as {leaf.dtype} {list(leaf.shape)}" for p, leaf in leaves)
        return f"Its forward was given {', '.join(named)}. The first axis is the batch."

    def run(self, rows: np.ndarray, training: bool = False, seed: int = 0) -> Trace:
        """A pass whose features have a row for each observation, and are finite."""
        self.module.train(training)
        with self.blamed("", self.given(rows)):
            trace = Trace(self.module, batch_of(self.codec, rows), seed)
        features, wanted = trace.features, f"a float tensor of [{len(rows)}, features]"
        if not torch.is_tensor(features):
            cause = f"returns a {type(features).__name__}, not {wanted}"
            raise self.fault(None, cause, "Return only the features; rlsweep adds the heads.")
        if features.ndim != 2 or len(features) != len(rows) or not features.numel():
            cause = f"returns the shape {list(features.shape)}, not {wanted}"
            remedy = "Keep the first axis, and pool or flatten(1) the others."
            raise self.fault(None, cause, f"{remedy} {self.given(rows)}")
        if not features.isfinite().all():
            # Infinite scores are how a mask is applied, so only NaN tells the line.
            nan = (c for c in trace.calls if c.value is not None and c.value.isnan().any())
            cause = "gives NaN or infinity on an observation of the env"
            remedy = "Look for a softmax or a mean over an empty set, and a log or a root of 0."
            raise self.fault(next(nan, None), cause, remedy)
        return trace

    def shapes(self, batch: np.ndarray, played: np.ndarray) -> int:
        """The number of features."""
        with self.blamed("", self.given(batch)):  # Lazy layers make their weights now.
            self.module.eval()(batch_of(self.codec, batch))
        parts = np.array_split(played, -(-len(played) // (2 * _BATCH)))
        widths = {self.run(rows).features.shape[1] for rows in (batch, batch[:1], *parts)}
        if len(widths) > 1:
            cause = f"returns {min(widths)} features for one batch and {max(widths)} for another"
            raise self.fault(None, cause, "Pool over the items, so that there is one number.")
        return int(widths.pop())

    def repeats(self, batch: np.ndarray) -> None:
        first, again = self.run(batch), self.run(batch, seed=1)
        if differs(first.features, again.features).any():
            cause = "gives other values for the same observations, so no run would repeat"
            remedy = (
                "Draw random numbers only if self.training, and keep nothing between calls. "
                "For memory, set params.lstm_size."
            )
            raise self.fault(first.first_changed(again), cause, remedy)

    def rows_stay_apart(self, batch: np.ndarray, others: np.ndarray) -> None:
        """The line is the first with a value that follows both the first row and the rest."""
        state = deepcopy(self.module.state_dict())

        def run(first: np.ndarray, rest: np.ndarray, training: bool) -> Trace:
            self.module.load_state_dict(state)
            return self.run(np.concatenate([first[None], rest[1:]]), training)

        for training in (False, True):
            trace, changed = run(batch[0], batch, training), run(batch[0], others[::-1], training)
            if not training:
                alone = torch.cat([self.run(row[None]).features for row in batch])
                mixes = bool(differs(trace.features, alone).any())
            else:  # Dropout draws the same for the first row only if the shapes are the same.
                mixes = bool(differs(trace.features, changed.features)[0].any())
                mixes &= not trace.is_random or trace.shapes == changed.shapes
            if mixes:
                cause = "mixes the rows of a batch, so one env's features would depend on others"
                remedy = (
                    "Use LayerNorm or GroupNorm for BatchNorm, give attention and recurrent layers "
                    "batch_first=True, and never reduce or reshape over the first axis."
                )
                call = trace.first_changed(changed, run(others[-1], batch, training))
                raise self.fault(call, cause, remedy)

    def gradients(self, batch: np.ndarray) -> list[str]:
        """Returns a warning for weights that forward leaves unused."""
        trace = self.run(batch, training=True)
        own = {id(p): name for name, p in self.module.named_parameters() if p.requires_grad}
        reached = weights_behind([trace.features])
        for call in trace.calls:
            if any(
                isinstance(t, nn.Parameter) and id(t) in reached - own.keys() for t in call.inputs
            ):
                cause = "uses weights that are not among its parameters, so they would never learn"
                remedy = "Make layers in __init__, and keep them in nn.ModuleList or nn.ModuleDict."
                raise self.fault(call, cause, remedy)
        missing = {key: name for key, name in own.items() if key not in reached}
        for call in reversed(trace.calls) if missing else ():
            if call.cuts_gradient and (cut := weights_behind(call.inputs) & missing.keys()):
                cause = f"passes no gradient, so {_listed(missing, cut)} would never learn"
                remedy = (
                    "Remove any detach, no_grad, argmax or NumPy on the way. To freeze weights on "
                    "purpose, call requires_grad_(False) on them."
                )
                raise self.fault(call, cause, remedy)
        if trace.features.requires_grad:
            self._require_backward(trace)
        if not missing:
            return []
        cause = f"gives no gradient to {_listed(missing, set(missing))}, which would never learn"
        return [str(self.fault(None, cause, "Use these weights in forward, or remove them."))]

    def _require_backward(self, trace: Trace) -> None:
        spoilt: list[Call] = []
        for call in trace.calls:
            if call.output is not None and (node := call.output.grad_fn):

                def note(grads: Any, _: Any, call: Call = call) -> None:
                    if any(grad is not None and not grad.isfinite().all() for grad in grads):
                        spoilt.append(call)

                node.register_hook(note)
        remedy = "If it speaks of an inplace operation, write x = x + y for x += y, and the like."
        with self.blamed("the backward pass of ", remedy):
            trace.features.backward(torch.randn_like(trace.features))
        if any(
            p.grad is not None and not p.grad.isfinite().all() for p in self.module.parameters()
        ):
            remedy = "Keep roots, logs and divisors away from 0, in padding too."
            raise self.fault(next(iter(spoilt), None), "has a gradient that is not finite", remedy)


def _listed(names: Mapping[int, str], keys: set[int]) -> str:
    found = [name for key, name in names.items() if key in keys]
    return ", ".join(found[:3]) + f" and {len(found) - 3} more" * (len(found) > 3)
