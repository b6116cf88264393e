"""A Numba type that holds one double for each box of a batch, and maps onto the processor's vector registers.

Kernels are written as if for one box. Every operation is plain IEEE 754; a multiply and an add may be fused, which
only removes a rounding. The functions here exist only inside compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from lyapswitch.core.arithmetic.kernels import inlined

WIDTH = 8
ALIGNMENT = 8 * WIDTH

Lanes = Any  # a value of the vector type, a mask, or a pointer to such values
_builtin: Callable[[Any], Any] = intrinsic  # its first parameter is Numba's own, which a type checker must not see

_DOUBLES, _WORDS, _BITS = (ir.VectorType(kind, WIDTH) for kind in (ir.DoubleType(), ir.IntType(64), ir.IntType(1)))


class _Vector(types.Type):
    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if self.name == "lanes" and isinstance(other, types.Number) else None


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _BITS if kind.name == "mask" else _DOUBLES)


_lanes, _mask = _Vector("lanes"), _Vector("mask")


@lower_cast(types.Number, _lanes)
def _broadcast(context: Any, builder: Any, source: Any, _: Any, value: Any) -> Any:
    double = context.cast(builder, value, source, types.float64)
    first = builder.insert_element(_DOUBLES(ir.Undefined), double, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(function: Any, result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    """Teach Numba `function` on vectors; a number among the operands is broadcast."""

    def accepts(kinds: tuple[Any, ...]) -> Any:
        pairs = list(zip(kinds, operands, strict=True))
        fits = all(kind == want or (want == _lanes and isinstance(kind, types.Number)) for kind, want in pairs)
        return result(*operands) if fits and any(isinstance(kind, _Vector) for kind in kinds) else None

    typers: list[Any] = [lambda a: accepts((a,)), lambda a, b: accepts((a, b)), lambda a, b, c: accepts((a, b, c))]
    type_callable(function)(lambda context: typers[len(operands) - 1])
    lower_builtin(function, *operands)(lambda context, builder, signature, args: emit(builder, *args))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), [value])

    return emit


def where(mask: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    """`yes` in the lanes where the mask is set, else `no`."""


def floor(x: Lanes) -> Lanes:
    """The whole number at or below x."""


def two_to(k: Lanes) -> Lanes:
    """2^k for a whole k from −1022 to 1023."""


def binary_exponent(x: Lanes) -> Lanes:
    """The whole k with 2^k ≤ x < 2^(k+1), for a positive normal x."""


def bits(mask: Lanes) -> Lanes:
    """The mask as an integer: bit k is lane k."""


def _two_to(builder: Any, k: Any) -> Any:
    biased = builder.bitcast(builder.fadd(k, _DOUBLES([2.0**52 + 1023] * WIDTH)), _WORDS)
    return builder.bitcast(builder.shl(biased, _WORDS([52] * WIDTH)), _DOUBLES)


def _binary_exponent(builder: Any, x: Any) -> Any:
    field = builder.lshr(builder.bitcast(x, _WORDS), _WORDS([52] * WIDTH))
    shifted = builder.bitcast(builder.or_(field, _WORDS([0x433 << 52] * WIDTH)), _DOUBLES)
    return builder.fsub(shifted, _DOUBLES([2.0**52 + 1023] * WIDTH))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)  # false where either is NaN


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), _lanes, (_lanes, _lanes), _arithmetic(_code))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), _mask, (_lanes, _lanes), _comparison(_code))
_define(operator.and_, _mask, (_mask, _mask), ir.IRBuilder.and_)
_define(operator.or_, _mask, (_mask, _mask), ir.IRBuilder.or_)
_define(operator.invert, _mask, (_mask,), lambda builder, a: builder.xor(a, _BITS([1] * WIDTH)))
_define(operator.neg, _lanes, (_lanes,), ir.IRBuilder.fneg)
_define(abs, _lanes, (_lanes,), _llvm("fabs"))
_define(floor, _lanes, (_lanes,), _llvm("floor"))
_define(where, _lanes, (_mask, _lanes, _lanes), ir.IRBuilder.select)
_define(two_to, _lanes, (_lanes,), _two_to)
_define(binary_exponent, _lanes, (_lanes,), _binary_exponent)
_define(bits, types.int64, (_mask,), lambda b, mask: b.zext(b.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64)))


@_builtin
def spread(_: Any, value: Any) -> Any:
    """A number in every lane."""
    return _lanes(value), lambda context, builder, signature, args: context.cast(builder, args[0], value, _lanes)


@_builtin
def vectors(_: Any, array: Any) -> Any:
    """A pointer to the first aligned vector in an array of doubles, which the caller must keep alive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        start = builder.ptrtoint(context.make_array(array)(context, builder, args[0]).data, word)
        aligned = builder.and_(builder.add(start, word(ALIGNMENT - 1)), word(-ALIGNMENT))
        return builder.inttoptr(aligned, _DOUBLES.as_pointer())

    return types.CPointer(_lanes)(array), emit


@_builtin
def advance(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` vectors further on."""
    return pointer(pointer, types.int64), lambda context, builder, signature, args: builder.gep(args[0], [args[1]])


@_builtin
def doubles(_: Any, pointer: Any) -> Any:
    """The same memory as single doubles: lane k of vector i is at i · WIDTH + k."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(pointer), emit


@inlined
def at_most(x: Lanes, limit: Lanes) -> Lanes:
    """min(x, limit); NaN where x is NaN."""
    return where(x > limit, limit, x)


@inlined
def at_least(x: Lanes, limit: Lanes) -> Lanes:
    """max(x, limit); NaN where x is NaN."""
    return where(x < limit, limit, x)
