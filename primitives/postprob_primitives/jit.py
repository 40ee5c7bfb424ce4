"""Compile plain loops with Numba, on first use, for the one signature that their annotations specify."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache, wraps
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Annotated, Any, ParamSpec, TypeVar, cast, get_args

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic
from numpy.typing import NDArray

from postprob_primitives.compilation import compile_kernel, create_inline_dispatcher

P = ParamSpec("P")
T = TypeVar("T")

Array = NDArray[Any]
Out = Annotated[T, "writable"]
"""Marks an array that the kernel writes. All others are read-only, because Ray delivers read-only arrays."""

# The types of kernel parameters: C-contiguous arrays, annotated with their dtype and number of dimensions.
Bytes = Annotated[Array, np.uint8, 1]
ByteMatrix = Annotated[Array, np.uint8, 2]
Indices = Annotated[Array, np.int32, 1]
Integers = Annotated[Array, np.int64, 1]
IntegerMatrix = Annotated[Array, np.int64, 2]
Floats = Annotated[Array, np.float64, 1]
Matrix = Annotated[Array, np.float64, 2]
Tensor = Annotated[Array, np.float64, 3]
Float32Vector = Annotated[Array, np.float32, 1]
Float32Matrix = Annotated[Array, np.float32, 2]
Float32Tensor = Annotated[Array, np.float32, 3]
Codes = Annotated[Array, np.uint64, 2]


def _read_source_files(directory: Traversable) -> bytes:
    """Concatenate all Python files under `directory`, in a deterministic order."""
    entries = sorted(directory.iterdir(), key=lambda entry: entry.name)
    subdirectories = [entry for entry in entries if entry.is_dir() and entry.name != "__pycache__"]
    modules = [entry for entry in entries if entry.name.endswith(".py")]
    return b"".join(map(_read_source_files, subdirectories)) + b"".join(module.read_bytes() for module in modules)


# Numba invalidates a cached kernel only when the kernel's own file changes, although functions from other files are
# inlined into it. Every kernel's cache key therefore includes a digest of both packages that define such functions.
_SOURCE_DIGEST = hashlib.sha256(
    _read_source_files(files(__package__)) + _read_source_files(files("postprob_actors"))
).hexdigest()

_BYTE_POINTER = ir.IntType(8).as_pointer()
_INT32 = ir.IntType(32)


def kernel(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function that Python calls with positional arguments, and that runs without the GIL."""
    function.__qualname__ += f"_{_SOURCE_DIGEST[:8]}"

    @cache
    def get_dispatcher() -> Any:
        parameters = inspect.signature(function).parameters.values()
        signature = tuple(_convert_to_numba_type(parameter.annotation) for parameter in parameters)
        return compile_kernel(function, signature)

    @wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        # Rebind the kernel's name in its module, so that later calls from that module skip this wrapper.
        if function.__globals__.get(function.__name__) is call_kernel:
            function.__globals__[function.__name__] = get_dispatcher()
        return get_dispatcher()(*arguments)

    return cast(Callable[P, T], call_kernel)


def inline(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function that is inlined into kernels. Python code cannot call it."""
    return cast(Callable[P, T], create_inline_dispatcher(function))


def on_first_compile(callback: Callable[[], None]) -> None:
    """Register `callback` to be called once, when the first kernel that is not in the cache starts to compile."""
    call_once = cache(callback)

    class CompileListener(event.Listener):  # type: ignore[misc]
        def on_start(self, _event: Any) -> None:
            call_once()

        def on_end(self, _event: Any) -> None:
            pass

    event.register("numba:compile", CompileListener())


def _convert_to_numba_type(annotation: Any) -> Any:
    if annotation in (int, float, bool):
        return numba.typeof(annotation())
    _, dtype, dimension_count, *writable_marker = get_args(annotation)
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), dimension_count, "C", readonly=not writable_marker)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_element(_typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the CPU cache. Kernels call it as `prefetch_element(array, index)`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), _BYTE_POINTER)
        # The hints of llvm.prefetch: for writing (1), with maximum locality (3), into the data cache (1).
        hints = [_INT32(hint) for hint in (1, 3, 1)]
        function_type = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, *[_INT32] * 3])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [_BYTE_POINTER], function_type)
        builder.call(prefetch, [address, *hints])

    return numba.void(array, index), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def copy_memory(_typing_context: Any, target: Any, source: Any) -> Any:
    """Copy len(target) elements between contiguous arrays, which may overlap.

    Kernels call it as `copy_memory(target, source)`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target_array = context.make_array(signature.args[0])(context, builder, arguments[0])
        source_array = context.make_array(signature.args[1])(context, builder, arguments[1])
        addresses = [builder.bitcast(array.data, _BYTE_POINTER) for array in (target_array, source_array)]
        byte_count = builder.mul(target_array.nitems, target_array.itemsize)
        memmove = builder.module.declare_intrinsic("llvm.memmove", [_BYTE_POINTER, _BYTE_POINTER, byte_count.type])
        is_volatile = ir.IntType(1)(0)
        builder.call(memmove, [*addresses, byte_count, is_volatile])

    return numba.void(target, source), generate_code
