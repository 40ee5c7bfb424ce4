"""Create Numba dispatchers, and cache their machine code where that is possible and safe.

This is the only module that uses undocumented parts of Numba. Each use is an optimization, with a fallback.
"""

import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba

_config_lock = threading.RLock()


def _select_supported_options(**options: bool) -> dict[str, bool]:
    """Return those of the undocumented `options` that this version of Numba accepts."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


# Kernels allocate nothing, so they need no reference counting (`_nrt`), which costs more than a hash table lookup.
_KERNEL_OPTIONS = _select_supported_options(_nrt=False, no_cfunc_wrapper=True)
_INLINE_OPTIONS = _KERNEL_OPTIONS | _select_supported_options(forceinline=True, no_cpython_wrapper=True)


def create_inline_dispatcher(function: Callable[..., Any]) -> Any:
    with _enable_jit():
        return numba.njit(error_model="numpy", **_INLINE_OPTIONS)(function)


def compile_kernel(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    """Return a dispatcher that accepts only `signature`. Without a usable cache, each process compiles it again."""
    with _enable_jit():
        dispatcher = _compile_with_cache(function, signature)
        if dispatcher is None:
            dispatcher = _create_kernel_dispatcher(function, cache=False)
            dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@contextmanager
def _enable_jit() -> Iterator[None]:
    """Override `NUMBA_DISABLE_JIT` in the body, so that it applies only to the application's own functions.

    Interpreted kernels would follow NumPy's rules of type promotion instead of Numba's. Their decisions would differ
    in the last bits, so their runs would not replay.
    """
    with _config_lock:
        was_disabled = numba.config.DISABLE_JIT
        numba.config.DISABLE_JIT = False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = was_disabled


def _create_kernel_dispatcher(function: Callable[..., Any], cache: bool) -> Any:
    return numba.njit(cache=cache, nogil=True, error_model="numpy", **_KERNEL_OPTIONS)(function)


def _compile_with_cache(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any | None:
    """Return a compiled dispatcher, or None if the cache is unavailable, unsafe or damaged."""
    try:
        dispatcher = _create_kernel_dispatcher(function, cache=True)  # Raises if no cache directory is writable.
        cache_directory = Path(dispatcher.stats.cache_path)
        # A directory beside the source file is as trusted as the bytecode that Python itself loads from it.
        is_beside_source = cache_directory.parent == Path(function.__code__.co_filename).parent
        if not is_beside_source and is_writable_by_others(cache_directory):
            return None
        if not _load_without_compiler(dispatcher, signature):
            with suppress(OSError):  # The result is usable although it could not be saved, as on a full disk.
                dispatcher.compile(signature)
    except Exception:  # If the cause is the function itself, compiling it without the cache raises the error again.
        return None
    return dispatcher if dispatcher.signatures else None


def _load_without_compiler(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Load `signature` from the cache, and return whether that succeeded.

    `dispatcher.compile` also reads the cache, but first spends a quarter of a second importing the compiler.
    """
    if "_nrt" not in _KERNEL_OPTIONS:  # The kernel then needs Numba's runtime, which the compiler initializes.
        return False
    try:
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            if overload := dispatcher._cache._load_overload(signature, dispatcher.targetctx):
                dispatcher.add_overload(overload)
    except Exception:
        return False
    return bool(dispatcher.signatures)


def is_writable_by_others(directory: Path) -> bool:
    """Return whether a user other than this one and root could replace a file in `directory`.

    Loading a cache file executes its contents. A group counts as other users unless it has the user's own id, which is
    the convention for a group of one user.
    """
    if os.name != "posix":
        return False
    user_id = os.geteuid()
    directory = directory.resolve()
    for path in (directory, *directory.parents):
        status = path.stat()
        shared_write_bits = stat.S_IWOTH if status.st_gid == user_id else stat.S_IWOTH | stat.S_IWGRP
        # In a sticky directory such as /tmp, other users can add entries, but cannot replace this user's.
        is_protected = path != directory and status.st_mode & stat.S_ISVTX
        if status.st_uid not in (user_id, 0) or (status.st_mode & shared_write_bits and not is_protected):
            return True
    return False
