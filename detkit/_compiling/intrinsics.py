"""The LLVM instructions behind `bits.py`. Importing this module tells Numba of them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from detkit._compiling import bits

WORD, DOUBLE_WORD = ir.IntType(64), ir.IntType(128)
ZERO_IS_DEFINED = ir.IntType(1)(0)


def _stands_for(function: Callable[..., Any], result: Any, *arguments: Any) -> Any:
    typers = {1: lambda a: result, 2: lambda a, b: result}
    type_callable(function)(lambda context: typers[len(arguments)])
    return lower_builtin(function, *arguments)


def _load_word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    text = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck:
        for place in (arguments[1], builder.add(arguments[1], WORD(7))):
            cgutils.do_boundscheck(context, builder, place, text.nitems)
    address = builder.bitcast(builder.gep(text.data, [arguments[1]]), WORD.as_pointer())
    return builder.load(address, align=1)


def _wide_product(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    product = builder.mul(*(builder.zext(each, DOUBLE_WORD) for each in arguments))
    halves = [
        builder.trunc(each, WORD) for each in (builder.lshr(product, DOUBLE_WORD(64)), product)
    ]
    return context.make_tuple(builder, signature.return_type, halves)


_stands_for(bits.load_word, types.uint64, types.Array, types.int64)(_load_word)
_stands_for(bits.wide_product, types.UniTuple(types.uint64, 2), types.uint64, types.uint64)(
    _wide_product
)
_stands_for(bits.leading_zeros, types.int64, types.uint64)(
    lambda context, builder, signature, arguments: builder.ctlz(arguments[0], ZERO_IS_DEFINED)
)
_stands_for(bits.trailing_zeros, types.int64, types.uint64)(
    lambda context, builder, signature, arguments: builder.cttz(arguments[0], ZERO_IS_DEFINED)
)
_stands_for(bits.float_from_bits, types.float64, types.uint64)(
    lambda context, builder, signature, arguments: builder.bitcast(arguments[0], ir.DoubleType())
)
