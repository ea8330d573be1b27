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
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, with IEEE arithmetic, and cache the result on disk."""
    return _declare(function, fastmath=False)


def fast_kernel(function: Function) -> Function:
    """As `kernel`, but sums may be reordered so that they vectorise. NaN still works."""
    return _declare(function, fastmath={"reassoc", "contract", "arcp", "nsz"})


def _declare(function: Function, fastmath: bool | set[str]) -> Function:
    _digest_of(function.__code__.co_filename)  # Now, while the file is the one that was imported.
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath)
    # Where no folder can be written, each process compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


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

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(sig, codegen), repr(_field_names(sig))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own stamp is of the kernel's file alone. It always tries to load before it saves.
        inputs = " ".join([_digest_of(__file__), *_inputs(self._py_func, set())])
        self._cache_file._source_stamp = hashlib.sha256(inputs.encode()).digest()
        # Numba holds its compiler's lock here, so no other thread sees the substitute.
        target_context.refresh = lambda: rtsys.initialize(target_context)
        try:
            return super().load_overload(sig, target_context)
        except (ImportError, AttributeError):
            # An index that an earlier version left can name a class that has moved since.
            self.flush()
            return None
        finally:
            del target_context.refresh


class _CompileNotice(event.Listener):
    """Explains the wait, once, when a kernel of ours is not in the cache."""

    announced = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("equirec.")
        if ours and not self.announced:
            self.announced = True
            logging.getLogger("equirec").warning("Compiling steps on their first use here.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
