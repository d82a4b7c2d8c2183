"""The entry of a kernel, in LLVM's IR: it checks and unpacks the arguments, and packs the result.

It reads NumPy's arrays as a C extension would, and calls only CPython's stable functions.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from detkit._compiling.loader import METHOD, Constants
from detkit._compiling.signatures import SCALARS, ArrayKind, Kind, TupleKind, classes_in

BYTE, INT, SIZE, VOID = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.VoidType()
POINTER, SIZES = BYTE.as_pointer(), SIZE.as_pointer()
NULL = POINTER(None)
HEAD = {"counts": ir.ArrayType(BYTE, object.__basicsize__ - 8), "type": POINTER}
ARRAY = HEAD | {"data": POINTER, "ndim": INT, "shape": SIZES, "strides": SIZES}
ARRAY |= {"base": POINTER, "dtype": POINTER, "flags": INT}
DTYPE = HEAD | {"scalar": POINTER, "kind": BYTE, "char": BYTE, "byteorder": BYTE, "unused": BYTE}
DTYPE |= {"number": INT, "flags": SIZE, "itemsize": SIZE}
C_ORDER, F_ORDER, ALIGNED, WRITABLE = 0x1, 0x2, 0x100, 0x400
NUMPY_API = {"PyArray_Type": 2, "PyArray_New": 93, "PyArray_SetBaseObject": 282}
METH_O = 8


class Entry:
    def __init__(self, compiled: Any, signature: TupleKind) -> None:
        self.context, self.classes = compiled.target_context, classes_in(signature)
        self.module = self.context.create_module("entry")
        function = ir.Function(self.module, ir.FunctionType(POINTER, [POINTER] * 2), "entry")
        self.constants, self.arguments = function.args
        self.code = ir.IRBuilder(function.append_basic_block())
        self.run(compiled, signature)

        name = self.context.insert_const_string(self.module, compiled.fndesc.qualname)
        method = ir.Constant.literal_struct([name, function, INT(METH_O), NULL])
        ir.GlobalVariable(self.module, method.type, METHOD).initializer = method

    def run(self, compiled: Any, signature: TupleKind) -> None:
        code, taken, given = self.code, compiled.signature.args, compiled.signature.return_type
        values = self.unpack_items(self.arguments, signature, taken)
        with code.if_then(cgutils.is_not_null(code, self.call("PyErr_Occurred")), likely=False):
            code.ret(NULL)  # a number was too large
        kernel = self.context.declare_function(self.module, compiled.fndesc)
        thread = self.call("PyEval_SaveThread")
        status, result = self.context.call_conv.call_function(code, kernel, given, taken, values)
        self.call("PyEval_RestoreThread", thread, gives=VOID)
        with code.if_then(status.is_error, likely=False):
            error = code.load(status.excinfoptr)
            size = code.sext(code.extract_value(error, 1), SIZE)
            pickled = self.call("PyBytes_FromStringAndSize", code.extract_value(error, 0), size)
            self.call("PyObject_CallOneArg", self.constant("raise_error"), pickled)
            self.call("Py_DecRef", pickled, gives=VOID)
            code.ret(NULL)
        code.ret(self.pack(result, given))

    def call(self, name: str, *values: Any, gives: Any = POINTER) -> Any:
        form = ir.FunctionType(gives, [each.type for each in values])
        if name in NUMPY_API:
            return self.code.call(self.code.bitcast(self.numpy(name), form.as_pointer()), values)
        return self.code.call(cgutils.get_or_insert_function(self.module, form, name), values)

    def numpy(self, name: str) -> Any:
        table = self.call("PyCapsule_GetPointer", self.constant("numpy_api"), NULL)
        table = self.code.bitcast(table, POINTER.as_pointer())
        return self.code.load(self.code.gep(table, [SIZE(NUMPY_API[name])]))

    def constant(self, wanted: str | type) -> Any:
        place = [*Constants._fields, *self.classes].index(wanted)
        return self.call("PyTuple_GetItem", self.constants, SIZE(place))

    def owned(self, value: Any) -> Any:
        self.call("Py_IncRef", value, gives=VOID)
        return value

    def field(self, value: Any, layout: dict[str, Any], name: str) -> Any:
        fields = self.code.bitcast(value, ir.LiteralStructType(layout.values()).as_pointer())
        return self.code.load(cgutils.gep_inbounds(self.code, fields, 0, [*layout].index(name)))

    def require(self, value: Any, relation: str, expected: int) -> None:
        holds = self.code.icmp_signed(relation, value, value.type(expected))
        with self.code.if_then(self.code.not_(holds), likely=False):
            self.code.ret(self.owned(self.constant("mismatch")))

    def require_class(self, value: Any, *classes: type) -> None:
        own, fits = self.field(value, HEAD, "type"), INT(0)
        for each in map(self.constant, classes):
            fits = self.code.or_(fits, self.call("PyType_IsSubtype", own, each, gives=INT))
        self.require(fits, "!=", 0)

    def unpack_items(self, value: Any, kind: TupleKind, item_types: Any) -> list[Any]:
        self.require_class(value, kind.own_class)
        self.require(self.call("PyTuple_Size", value, gives=SIZE), "==", len(kind.items))
        return [
            self.unpack(self.call("PyTuple_GetItem", value, SIZE(place)), *each)
            for place, each in enumerate(zip(kind.items, item_types, strict=True))
        ]

    def unpack(self, value: Any, kind: Kind, own_type: Any) -> Any:
        if isinstance(kind, TupleKind):
            items = self.unpack_items(value, kind, own_type)
            return self.context.make_tuple(self.code, own_type, items)
        if isinstance(kind, ArrayKind):
            return self.unpack_array(value, kind, own_type)
        self.require_class(value, *SCALARS[kind])
        if kind == "boolean":
            return self.code.trunc(self.call("PyObject_IsTrue", value, gives=INT), ir.IntType(1))
        if kind == "int64":
            own = self.field(value, HEAD, "type")
            self.require(
                self.call("PyType_IsSubtype", own, self.constant(bool), gives=INT), "==", 0
            )
            return self.call("PyLong_AsLongLong", value, gives=SIZE)
        number = self.call("PyFloat_AsDouble", value, gives=ir.DoubleType())
        return self.context.cast(self.code, number, types.float64, own_type)

    def unpack_array(self, value: Any, kind: ArrayKind, own_type: Any) -> Any:
        code, wanted = self.code, np.dtype(kind.dtype)
        self.require_class(value, np.ndarray)
        dtype = self.field(value, ARRAY, "dtype")
        self.require(self.field(dtype, DTYPE, "kind"), "==", ord(wanted.kind))
        self.require(self.field(dtype, DTYPE, "itemsize"), "==", wanted.itemsize)
        swapped = np.dtype(int).newbyteorder().byteorder
        self.require(self.field(dtype, DTYPE, "byteorder"), "!=", ord(swapped))
        self.require(self.field(value, ARRAY, "ndim"), "==", kind.ndim)
        tested = ALIGNED | WRITABLE | C_ORDER | (0 if kind.layout == "C" else F_ORDER)
        flags = {"C": C_ORDER, "F": F_ORDER, "A": 0}[kind.layout]
        flags |= ALIGNED * kind.is_aligned | WRITABLE * kind.is_writable
        self.require(code.and_(self.field(value, ARRAY, "flags"), INT(tested)), "==", flags)

        array = self.context.make_array(own_type)(self.context, code)
        shape, strides = (
            [code.load(code.gep(sizes, [SIZE(axis)])) for axis in range(kind.ndim)]
            for sizes in (self.field(value, ARRAY, name) for name in ("shape", "strides"))
        )
        data = code.bitcast(self.field(value, ARRAY, "data"), array.data.type)
        self.context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=wanted.itemsize, meminfo=None
        )
        return array._getvalue()

    def pack(self, value: Any, own_type: Any) -> Any:
        code, context = self.code, self.context
        if isinstance(own_type, types.Array):
            return self.pack_array(context.make_array(own_type)(context, code, value), own_type)
        if isinstance(own_type, types.BaseAnonymousTuple):
            packed = self.checked(self.call("PyTuple_New", SIZE(len(own_type))))
            for place, each in enumerate(own_type):
                item = self.checked(self.pack(code.extract_value(value, place), each))
                self.call("PyTuple_SetItem", packed, SIZE(place), item, gives=INT)
            return packed
        if isinstance(own_type, types.Boolean):
            return self.call("PyBool_FromLong", code.zext(value, SIZE))
        if isinstance(own_type, types.Float):
            return self.call(
                "PyFloat_FromDouble", context.cast(code, value, own_type, types.double)
            )
        if own_type == types.none:
            return self.owned(self.constant("nothing"))
        name = "PyLong_FromLongLong" if own_type.signed else "PyLong_FromUnsignedLongLong"
        return self.call(name, context.cast(code, value, own_type, types.int64))

    def pack_array(self, array: Any, own_type: Any) -> Any:
        """Without a copy. A capsule frees new memory, and a view keeps the arguments alive."""
        code = self.code
        shape, strides = (
            code.bitcast(cgutils.alloca_once_value(code, each), POINTER)
            for each in (array.shape, array.strides)
        )
        about = INT(own_type.ndim), shape, INT(np.dtype(str(own_type.dtype)).num), strides
        memory = code.bitcast(array.data, POINTER), INT(0), INT(WRITABLE * own_type.mutable), NULL
        packed = self.checked(self.call("PyArray_New", self.numpy("PyArray_Type"), *about, *memory))
        base = cgutils.alloca_once(code, POINTER)
        with code.if_else(cgutils.is_null(code, array.meminfo)) as (is_view, is_new):
            with is_view:
                code.store(self.owned(self.arguments), base)
            with is_new:
                form = ir.FunctionType(VOID, [POINTER])
                release = cgutils.get_or_insert_function(self.module, form, "release_capsule")
                block = code.bitcast(array.meminfo, POINTER)
                code.store(self.checked(self.call("PyCapsule_New", block, NULL, release)), base)
        self.call("PyArray_SetBaseObject", packed, code.load(base), gives=INT)
        return packed

    def checked(self, value: Any) -> Any:
        with self.code.if_then(cgutils.is_null(self.code, value), likely=False):
            self.code.ret(NULL)
        return value
