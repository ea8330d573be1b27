"""The one way to declare a Numba kernel.

Kernels are single-threaded and release the GIL; `parallel` spreads blocks over threads.
That compiles faster than Numba's own threading, and is safe to call from a server's threads.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic, register_jitable
from numba.core.runtime import rtsys

from equirec.compute.ahead import note_compiling

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, with IEEE arithmetic, and cache the result on disk."""
    return _declare(function, fastmath=False)


def fast_kernel(function: Function) -> Function:
    """As `kernel`, but sums may be reordered so that they vectorise. NaN still works."""
    return _declare(function, fastmath={"reassoc", "contract", "arcp", "nsz"})


def inner_kernel(function: Function) -> Function:
    """As `kernel`, for what only kernels call. Without a way in from Python, it compiles sooner."""
    _digest_of(function.__code__.co_filename)
    return register_jitable(error_model="numpy", fastmath=False)(function)


def _declare(function: Function, fastmath: bool | set[str]) -> Function:
    _digest_of(function.__code__.co_filename)  # Now, while the file is the one that was imported.
    settings: Any = {"error_model": "numpy", "fastmath": fastmath, "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(function, nogil=True, **settings)
    # Where no folder can be written, each process compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def can_keep_kernels() -> bool:
    return isinstance(cast(Any, kernel(spelled))._cache, _QuickCache)


def spelled(kind: Any) -> Any:
    """A Numba type in JSON's terms. A tuple is its class and then its members."""
    if isinstance(kind, numba.types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + " readonly" * (not kind.mutable)
    if not isinstance(kind, numba.types.BaseTuple):
        return str(kind)
    named = getattr(kind, "instance_class", tuple)
    return [f"{named.__module__}.{named.__name__}", *map(spelled, cast(Any, kind))]


@cache
def _digest_of(file: str) -> str:
    with suppress(OSError):
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return file


def _inputs(value: Any, seen: set[FunctionType]) -> Iterator[str]:
    """What compiling builds in: the file of each function that is reached, and each constant."""
    if isinstance(value, Dispatcher | _Intrinsic):
        yield from _inputs(cast(Any, value).__wrapped__, seen)
    elif isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        yield _digest_of(value.__code__.co_filename)
        names = list(_names(value.__code__))
        used = [value.__globals__.get(name) for name in names]
        modules = [each for each in used if isinstance(each, ModuleType)]
        ours = [vars(each) for each in modules if each.__name__.startswith("equirec.")]
        for each in (*used, *(scope.get(name) for scope in ours for name in names)):
            yield from _inputs(each, seen)
    elif isinstance(value, int | float | str | tuple | np.generic | np.ndarray):
        yield repr(value.tolist() if isinstance(value, np.ndarray) else value)
    elif isinstance(value, type):
        yield repr((value.__name__, getattr(value, "_fields", None)))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _field_names(kinds: Any) -> list[Any]:
    """Numba takes a named tuple whose fields changed places for the same type."""
    tuples = (kind for kind in kinds if isinstance(kind, numba.types.BaseTuple))
    return [(getattr(kind, "fields", ()), _field_names(kind)) for kind in tuples]


class _WithoutHelpers(CompileResultCacheImpl):
    """Numba saves an environment for each helper that a kernel calls, and imports the helper's
    module to restore it: for `np.max`, that brings in SciPy. Machine code reads only constants
    from an environment, so one that has none can go.
    """

    def reduce(self, cres: Any) -> tuple[Any, ...]:
        *result, environments = super().reduce(cres)
        return *result, tuple(each for each in environments if each.consts)


class _QuickCache(FunctionCache):
    """Loads machine code without first setting up the compiler.

    That imports SciPy and a hundred modules, a quarter of a short command's time, and cached code
    needs only Numba's memory manager. Compiling sets the rest up by itself.
    """

    _impl_class = _WithoutHelpers

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba always tries to load before it saves. Its own stamp is of the kernel's file alone,
        # and processes that add to one index together can mix up its entries. So each version of
        # the code gets files that are named by all that it is made from.
        sources = _digest_of(__file__), *_inputs(self._py_func, set())
        machine = numba.__version__, target_context.codegen().magic_tuple()
        inputs = repr((sources, machine, [*map(spelled, sig)], _field_names(sig)))
        name = f"{self._impl.filename_base}-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, None)
        # Numba holds its compiler's lock here, so no other thread sees the substitute.
        target_context.refresh = lambda: rtsys.initialize(target_context)
        try:
            return super().load_overload(sig, target_context)
        finally:
            del target_context.refresh


class _CompileNotice(event.Listener):
    """Explains the wait, once, when a kernel of ours is not in the cache."""

    announced = False

    def on_start(self, started: Any) -> None:
        function = started.data["dispatcher"].py_func
        if function.__module__.startswith("equirec.") and not self.announced:
            self.announced = True
            logging.getLogger("equirec").warning("Compiling steps on their first use here.")
        if isinstance(started.data["dispatcher"]._cache, _QuickCache):
            note_compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
