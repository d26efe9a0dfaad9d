"""Complex numbers side by side in vector registers, for loops that the compiler does not vectorise well.

The vectors are LLVM's own, which it turns into AVX, NEON or whatever the processor has. All this works only
inside kernels, and no index is checked.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from gnsswatch.core.arrays import Floats32
from gnsswatch.core.packing import HALF_BITS, UPPER_HALF

CPU_FEATURES = (
    get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
).split(",")
LANES = 16 if "+avx512f" in CPU_FEATURES else 8 if "+avx" in CPU_FEATURES else 4
"""As many floats as one register holds."""

_CACHE_LINE_BYTES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ("contract",)

_Parts = tuple[ir.Value, ir.Value]


class Lanes(Protocol):
    def __add__(self, other: Self) -> Self: ...

    def __sub__(self, other: Self) -> Self: ...

    def __mul__(self, other: Self | complex) -> Self: ...


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, ir.ArrayType(_VECTOR, 2))


def aligned_zeros(*shape: int) -> Floats32:
    """It starts on a cache line, so that no vector at a multiple of `LANES` straddles two."""
    room = np.zeros(math.prod(shape) + _CACHE_LINE_BYTES // 4, np.float32)
    skip = -room.ctypes.data % _CACHE_LINE_BYTES // 4
    return room[skip : skip + math.prod(shape)].reshape(shape)


class _Writer:
    """Writes the instructions of one operation."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.builder = context, builder

    def argument(self, kind: Any, value: ir.Value) -> Any:
        """Lanes and complex numbers as two vectors, a float as one, and an array as its first address."""
        context, builder = self.context, self.builder
        if kind == _LANES:
            return builder.extract_value(value, 0), builder.extract_value(value, 1)
        if isinstance(kind, types.Complex):
            number = context.make_complex(builder, kind, value)
            return tuple(self.argument(kind.underlying_float, part) for part in (number.real, number.imag))
        if isinstance(kind, types.Float):
            single = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_VECTOR(ir.Undefined), single, cgutils.int32_t(0))
            return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))
        if isinstance(kind, types.Array):
            assert kind.layout == "C"
            address = context.make_array(kind)(context, builder, value).data
            address.is_unsigned = not getattr(kind.dtype, "signed", True)
            return address
        return value

    def place(self, array: ir.Value, at: ir.Value, count: int = LANES) -> ir.Value:
        vector = ir.VectorType(array.type.pointee, count)
        return self.builder.bitcast(self.builder.gep(array, [at]), vector.as_pointer())

    def read(self, array: ir.Value, at: ir.Value) -> ir.Value:
        values = self.builder.load(self.place(array, at), align=1)
        if isinstance(values.type.element, ir.IntType):
            return (self.builder.uitofp if array.is_unsigned else self.builder.sitofp)(values, _VECTOR)
        return values if values.type == _VECTOR else self.builder.fptrunc(values, _VECTOR)

    def write(self, values: ir.Value, array: ir.Value, at: ir.Value) -> None:
        self.builder.store(values, self.place(array, at, values.type.count), align=1)

    def add(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.fadd(a, b, flags=_FUSED)

    def subtract(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.fsub(a, b, flags=_FUSED)

    def multiply(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.fmul(a, b, flags=_FUSED)

    def pick(self, a: ir.Value, b: ir.Value, lanes: Sequence[int]) -> ir.Value:
        """These lanes of `a` followed by `b`."""
        return self.builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes)))

    def totals(self, *vectors: ir.Value) -> ir.Value:
        """The sums of four vectors, in a vector of four. Only the last steps move across 128 bits."""

        def paired(a: ir.Value, b: ir.Value) -> ir.Value:
            evens = [first + lane for first in range(0, LANES, 4) for lane in (0, 2, LANES, LANES + 2)]
            return self.add(self.pick(a, b, evens), self.pick(a, b, [lane + 1 for lane in evens]))

        sums = paired(paired(*vectors[:2]), paired(*vectors[2:]))
        while (half := sums.type.count // 2) >= 4:
            sums = self.add(self.pick(sums, sums, range(half)), self.pick(sums, sums, range(half, 2 * half)))
        return sums


def _operation(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function that kernels can call from one that writes its instructions."""

    def compiled(write: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            writer = _Writer(context, builder)
            arguments = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
            parts = write(writer, *(writer.argument(*argument) for argument in arguments))
            if result == types.complex64:
                return cgutils.make_anonymous_struct(builder, parts)
            return cgutils.pack_array(builder, parts) if parts else context.get_dummy_value()

        def typed(_: Any, *kinds: Any) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), generate  # type: ignore[attr-defined]

        return intrinsic(typed)  # type: ignore[no-any-return]

    return compiled


@_operation(_LANES)
def spread(_: _Writer, number: _Parts) -> _Parts:
    """One complex number in every lane."""
    return number


@_operation(_LANES)
def load(writer: _Writer, i: ir.Value, q: ir.Value, at: ir.Value) -> _Parts:
    """From two arrays of real numbers, starting at a flat index."""
    return writer.read(i, at), writer.read(q, at)


@_operation(_LANES)
def load_row(writer: _Writer, values: ir.Value, at: ir.Value) -> _Parts:
    """From one array, in which the imaginary parts follow the real ones."""
    return writer.read(values, at), writer.read(values, writer.builder.add(at, at.type(LANES)))


@_operation(_LANES)
def load_packed(writer: _Writer, samples: ir.Value, at: ir.Value) -> _Parts:
    builder, bits = writer.builder, writer.builder.load(writer.place(samples, at), align=1)
    i = builder.and_(bits, bits.type([UPPER_HALF] * LANES))
    q = builder.shl(bits, bits.type([HALF_BITS] * LANES))
    return builder.bitcast(i, _VECTOR), builder.bitcast(q, _VECTOR)


@_operation(types.void)
def store(writer: _Writer, i: ir.Value, q: ir.Value, at: ir.Value, lanes: _Parts) -> None:
    writer.write(lanes[0], i, at)
    writer.write(lanes[1], q, at)


@_operation(types.void)
def store_row(writer: _Writer, values: ir.Value, at: ir.Value, lanes: _Parts) -> None:
    writer.write(lanes[0], values, at)
    writer.write(lanes[1], values, writer.builder.add(at, at.type(LANES)))


@_operation(types.void)
def add_power(writer: _Writer, power: ir.Value, at: ir.Value, lanes: _Parts) -> None:
    """Add each lane's squared magnitude to an array."""
    total = writer.read(power, at)
    for part in lanes:
        total = writer.add(total, writer.multiply(part, part))
    writer.write(total, power, at)


@_operation(_LANES)
def weighted(writer: _Writer, lanes: _Parts, weights: ir.Value, at: ir.Value) -> _Parts:
    """Each lane times its own real weight, from an array."""
    values = writer.read(weights, at)
    return writer.multiply(lanes[0], values), writer.multiply(lanes[1], values)


@_operation(_LANES)
def times_j(writer: _Writer, lanes: _Parts) -> _Parts:
    return writer.builder.fneg(lanes[1]), lanes[0]


@_operation(types.complex64)
def total(writer: _Writer, lanes: _Parts) -> _Parts:
    sums = writer.totals(*lanes, *lanes)
    i, q = (writer.builder.extract_element(sums, cgutils.int32_t(lane)) for lane in (0, 1))
    return i, q


@_operation(types.void)
def store_totals(writer: _Writer, i: ir.Value, q: ir.Value, at: ir.Value, a: _Parts, b: _Parts) -> None:
    """The `total` of `a` at a flat index, and that of `b` after it."""
    sums = writer.totals(a[0], b[0], a[1], b[1])
    writer.write(writer.pick(sums, sums, (0, 1)), i, at)
    writer.write(writer.pick(sums, sums, (2, 3)), q, at)


@_operation(_LANES)
def _sum(writer: _Writer, a: _Parts, b: _Parts) -> _Parts:
    return writer.add(a[0], b[0]), writer.add(a[1], b[1])


@_operation(_LANES)
def _difference(writer: _Writer, a: _Parts, b: _Parts) -> _Parts:
    return writer.subtract(a[0], b[0]), writer.subtract(a[1], b[1])


@_operation(_LANES)
def _product(writer: _Writer, a: _Parts, b: _Parts | ir.Value) -> _Parts:
    if not isinstance(b, tuple):
        return writer.multiply(a[0], b), writer.multiply(a[1], b)
    return (
        writer.subtract(writer.multiply(a[0], b[0]), writer.multiply(a[1], b[1])),
        writer.add(writer.multiply(a[0], b[1]), writer.multiply(a[1], b[0])),
    )


def _define(operators: tuple[Callable[..., Any], ...], operation: Callable[..., Any]) -> None:
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba wants the two signatures alike
        return (lambda a, b: operation(a, b)) if a == _LANES else None

    for each in operators:
        overload(each, jit_options={"forceinline": True})(choose)


_define((operator.add, operator.iadd), _sum)
_define((operator.sub,), _difference)
_define((operator.mul, operator.imul), _product)
