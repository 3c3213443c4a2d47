"""Traces a Python function into LLVM's vector instructions, and compiles it for this CPU.

A kernel takes float32 arrays of any size, so a process compiles it once, in milliseconds, and
stores nothing. LLVM keeps the order of its operations, so one kind of CPU gives one result.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial, partialmethod
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_FEATURES = llvm.get_host_cpu_features()
LANES = 16 if _FEATURES.get("avx512f") else 8 if _FEATURES.get("avx") else 4
"""The floats in a vector register."""

_FLOAT, _INT32, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)


class Value:
    """An index, or a vector of floats, in the kernel that is being traced."""

    def __init__(self, code: ir.IRBuilder, raw: Any) -> None:
        self.code, self.raw = code, raw

    def like(self, other: "Value | float") -> "Value":
        """A number, or an index, in this one's type."""
        kind = self.raw.type
        if not isinstance(other, Value):
            return Value(self.code, kind(other if kind == _INDEX else [float(other)] * kind.count))
        if other.raw.type == kind:
            return other
        number = self.code.sitofp(other.raw, _FLOAT)
        first = Value(self.code, self.code.insert_element(kind(None), number, _INT32(0)))
        return first.pick(first, [0] * kind.count)

    def _apply(self, name: str, other: "Value | float", *, swap: bool = False) -> "Value":
        operands = (self.raw, self.like(other).raw)[:: -1 if swap else 1]
        instruction = getattr(self.code, name if self.raw.type == _INDEX else f"f{name}")
        return Value(self.code, instruction(*operands))

    __add__ = __radd__ = partialmethod(_apply, "add")
    __mul__ = __rmul__ = partialmethod(_apply, "mul")
    __sub__, __rsub__ = partialmethod(_apply, "sub"), partialmethod(_apply, "sub", swap=True)
    __truediv__ = partialmethod(_apply, "div")
    __rtruediv__ = partialmethod(_apply, "div", swap=True)

    def if_below(self, limit: "Value | float", then: Any, otherwise: Any) -> "Value":
        """A NaN is not below anything."""
        compare = self.code.icmp_signed if self.raw.type == _INDEX else self.code.fcmp_ordered
        is_below = compare("<", self.raw, self.like(limit).raw)
        return Value(
            self.code, self.code.select(is_below, self.like(then).raw, self.like(otherwise).raw)
        )

    def at_least(self, low: "Value | float") -> "Value":
        return self.if_below(low, low, self)

    def at_most(self, high: "Value | float") -> "Value":
        return self.like(high).if_below(self, high, self)

    def multiply_add(self, factor: "Value | float", term: "Value | float") -> "Value":
        return self._intrinsic("fmuladd", self.raw, self.like(factor).raw, self.like(term).raw)

    def sqrt(self) -> "Value":
        return self._intrinsic("sqrt", self.raw)

    def log(self) -> "Value":
        return self._intrinsic("log", self.raw)

    def __abs__(self) -> "Value":
        return self._intrinsic("fabs", self.raw)

    def shift_bits(self, places: int) -> "Value":
        """The floats whose bits are these ones', moved left."""
        integers = ir.VectorType(_INT32, count := self.raw.type.count)
        bits = self.code.shl(self.code.bitcast(self.raw, integers), integers([places] * count))
        return Value(self.code, self.code.bitcast(bits, self.raw.type))

    def pick(self, other: "Value", lanes: Sequence[int]) -> "Value":
        """These lanes of the two vectors laid end to end."""
        mask = ir.VectorType(_INT32, len(lanes))(list(lanes))
        return Value(self.code, self.code.shuffle_vector(self.raw, other.raw, mask))

    def loop(self, body: Callable[..., Any], *carried: "Value", step: int = 1) -> list["Value"]:
        """``for index in range(0, self, step): carried = body(index, *carried)``, at least once."""
        code, before = self.code, self.code.block
        code.branch(start := code.append_basic_block())
        code.position_at_end(start)
        first = [self.like(0), *carried]
        current = [Value(code, code.phi(value.raw.type)) for value in first]
        results = body(*current)
        following = [current[0] + step, *(results if carried else ())]
        for value, initial, later in zip(current, first, following, strict=True):
            value.raw.add_incoming(initial.raw, before)
            value.raw.add_incoming(later.raw, code.block)
        after = code.append_basic_block()
        code.cbranch(code.icmp_signed("<", following[0].raw, self.raw), start, after)
        code.position_at_end(after)
        return following[1:]

    def _intrinsic(self, name: str, *operands: Any) -> "Value":
        kind, module = self.raw.type, self.code.module
        name = f"llvm.{name}.v{kind.count}f32"
        signature = ir.FunctionType(kind, [kind] * len(operands))
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return Value(self.code, self.code.call(function, operands))


class Array:
    """A kernel's argument. A vector is read from consecutive floats, and no bound is checked."""

    def __init__(self, address: Value, *sizes: Value) -> None:
        self._code, self._address = address.code, address
        self.shape, self._strides = sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :]

    def zeros(self, lanes: int) -> Value:
        return Value(self._code, ir.VectorType(_FLOAT, lanes)(None))

    def load(self, lanes: int, *index: Value | int) -> Value:
        return Value(self._code, self._code.load(self._pointer(lanes, index), align=4))

    def broadcast(self, lanes: int, *index: Value | int) -> Value:
        value = self.load(1, *index)
        return value.pick(value, [0] * lanes)

    def __setitem__(self, index: Any, value: Value) -> None:
        index = index if isinstance(index, tuple) else (index,)
        self._code.store(value.raw, self._pointer(value.raw.type.count, index), align=4)

    def _pointer(self, lanes: int, index: Sequence[Value | int]) -> Any:
        code, offset = self._code, self._address.like(0)
        for axis, place in enumerate(index):
            # A third axis is a vector's lanes. Knowing its stride saves registers.
            offset += place if axis == 2 else self._strides[axis] * place
        start = code.inttoptr(self._address.raw, _FLOAT.as_pointer())
        return code.bitcast(
            code.gep(start, [offset.raw]), ir.VectorType(_FLOAT, lanes).as_pointer()
        )


Call = Callable[[], None]


def bind(kernel: Callable[..., None], *arrays: np.ndarray, **constants: Any) -> Call:
    """``kernel`` on these arrays, ready to call. To find their addresses each time is slow."""
    assert all(array.dtype == np.float32 for array in arrays)
    fields = [
        field
        for array in arrays
        for field in (array.ctypes.data, *array.shape, *(step // 4 for step in array.strides))
    ]
    record: Any = (ctypes.c_int64 * len(fields))(*fields)
    record.arrays = arrays  # They must live as long as their addresses.
    return partial(_compile(kernel, *(array.ndim for array in arrays), **constants), record)


@cache
def _compile(kernel: Callable[..., None], *dimensions: int, **constants: Any) -> Any:
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_INDEX.as_pointer()]), "kernel")
    code = ir.IRBuilder(function.append_basic_block())
    fields = (
        Value(code, code.load(code.gep(function.args[0], [_INDEX(place)])))
        for place in range(sum(1 + 2 * count for count in dimensions))
    )
    arrays = [Array(*(next(fields) for _ in range(1 + 2 * count))) for count in dimensions]
    kernel(*arrays, **constants)
    code.ret_void()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=_FEATURES.flatten(), jit=True
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
    engine.finalize_object()
    compiled: Any = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("kernel"))
    compiled.engine = engine  # It owns the machine code.
    return compiled
