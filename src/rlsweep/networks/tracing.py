"""One forward pass of a user's Module, with each torch call in it and the line that made it."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from rlsweep.envs.faults import shown
from rlsweep.envs.loading.ownership import is_user_file

_TO_NUMBERS = ("item", "tolist", "numpy", "__float__")


@dataclass(frozen=True, eq=False)
class Call:
    line: str | None
    """``file:line`` in the user's code."""
    name: str
    """The library's layer that made the call, or else the function."""
    inputs: list[torch.Tensor]
    output: torch.Tensor | None
    value: torch.Tensor | None
    """A copy of the output, which a later call may overwrite."""
    cuts_gradient: bool


class Trace(TorchFunctionMode):
    """A pass with gradients, in which torch draws from ``seed``."""

    def __init__(self, module: nn.Module, batch: Any, seed: int = 0) -> None:
        super().__init__()
        self._layers = {id(layer): name for name, layer in module.named_modules()}
        self.calls: list[Call] = []
        before = torch.default_generator.manual_seed(seed).get_state()
        with torch.enable_grad(), self:
            self.features: Any = module(batch)
        self.is_random = not torch.equal(before, torch.get_rng_state())

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        inputs = list(_tensors([args, list((kwargs or {}).values())]))
        had_gradient = any(tensor.requires_grad for tensor in inputs)
        result = func(*args, **(kwargs or {}))
        name, output = getattr(func, "__name__", "a call"), next(_tensors(result), None)
        if name == "__get__":  # An attribute, such as .data.
            name = getattr(getattr(func, "__self__", None), "__name__", name)
        if output is not None or name in _TO_NUMBERS:
            keeps = output is not None and output.requires_grad
            takes_only_shape = name.startswith("new_") or name.endswith("_like")
            is_dense = output is not None and output.layout == torch.strided
            value = output.detach().clone() if output is not None and is_dense else None
            line, layer = self._caller()
            cuts = had_gradient and not keeps and not takes_only_shape
            self.calls.append(Call(line, layer or name, inputs, output, value, cuts))
        return result

    @property
    def shapes(self) -> list[Any]:
        return [call.value.shape for call in self.calls if call.value is not None]

    def first_changed(self, *others: "Trace") -> Call | None:
        """The first call with a value that is different in every one of the other passes."""
        for call, *twins in zip(self.calls, *(other.calls for other in others), strict=False):
            values = [twin.value for twin in twins if twin.value is not None]
            if call.value is None or [v.shape for v in values] != [call.value.shape] * len(twins):
                continue
            if torch.stack([differs(call.value, value) for value in values]).all(dim=0).any():
                return call
        return None

    def _caller(self) -> tuple[str | None, str | None]:
        layer = None
        for frame, number in traceback.walk_stack(sys._getframe(2)):
            if frame.f_code is Trace.__init__.__code__:
                break
            if is_user_file(file := frame.f_code.co_filename):
                return f"{shown(file)}:{number}", layer
            if not layer and (name := self._layers.get(id(own := frame.f_locals.get("self")))):
                layer = f"the layer {name} ({type(own).__name__})"
        return None, layer


def differs(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Where they do by more than rounding, which goes with the size of the largest value."""
    first, second = first.detach().double(), second.detach().double()
    scale = float(first.nan_to_num(0, 0, 0).abs().max()) if first.numel() else 0.0
    return ~torch.isclose(first, second, rtol=0, atol=1e-4 * scale + 1e-7, equal_nan=True)


def weights_behind(tensors: Sequence[torch.Tensor]) -> set[int]:
    """The ids of the tensors that a backward pass from these would give a gradient."""
    found = {id(tensor) for tensor in tensors if tensor.requires_grad and tensor.is_leaf}
    nodes, seen = [tensor.grad_fn for tensor in tensors], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
            if (leaf := getattr(node, "variable", None)) is not None:
                found.add(id(leaf))
    return found


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)
