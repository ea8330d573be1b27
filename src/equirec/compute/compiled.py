"""The one way to declare a Numba kernel.

Kernels are single-threaded and release the GIL; `parallel` spreads blocks over threads.
That compiles faster than Numba's own threading, and is safe to call from a server's threads.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, with IEEE arithmetic, and cache the result on disk."""
    return _declare(function, fastmath=False)


def fast_kernel(function: Function) -> Function:
    """As `kernel`, but sums may be reordered so that they vectorise. NaN still works."""
    return _declare(function, fastmath={"reassoc", "contract", "arcp", "nsz"})


def _declare(function: Function, fastmath: bool | set[str]) -> Function:
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath)
    # Where no folder can be written, each process compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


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
