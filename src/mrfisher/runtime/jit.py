"""The one place that holds Numba's options and its disk cache.

Numba's own cache misses edits to a callee in another file, and two processes that compile
different signatures of one function can corrupt it. So here each compiled signature has its own
file, in a folder named by a digest of every source file that holds compiled code.
"""

import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from numba.core import caching, codegen, compiler, serialize
from numba.extending import overload, register_jitable

from mrfisher.runtime import progress
from mrfisher.runtime.files import write_file

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_CONSTANTS = re.compile(rb"from mrfisher\.(\S+) import [(\s]*[A-Z_]{2,}\b")

# Compiled code allocates nothing, so it needs no reference counts (`_nrt`).
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return specialized_kernel()(function)


def specialized_kernel[Function: Callable[..., Any]](
    *constants: int,
) -> Callable[[Function], Function]:
    """Like `kernel`, for a function that a factory makes anew for each value of the constants."""

    def decorate(function: Function) -> Function:
        compiled = numba.njit(nogil=True, **_OPTIONS)(function)
        compiled._cache = _DigestCache(f"{function.__module__}.{function.__name__}", constants)
        return cast(Function, compiled)

    return decorate


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a helper of kernels. It is inlined, so constant arguments unroll its loops."""
    register_jitable(forceinline=True, pipeline_class=_HelperCompiler, **_OPTIONS)(function)
    return function


def by_type[Function: Callable[..., Any]](chooser: Function) -> Function:
    """Mark a helper that receives the types of its arguments, and returns the code for them."""
    options = {"forceinline": True, "pipeline_class": _HelperCompiler, **_OPTIONS}
    overload(chooser, jit_options=options, strict=False)(chooser)
    return chooser


def cache_folder() -> Path:
    """Where compiled kernels are kept: under MRFISHER_CACHE, or else the user's cache folder."""
    root = os.environ.get("MRFISHER_CACHE") or platformdirs.user_cache_dir("mrfisher")
    return Path(root) / source_digest(Path(__file__).parents[1])


@functools.cache
def source_digest(package: Path) -> str:
    """A digest of Numba's version, of each file with compiled code, and of their constants."""
    sources = {path: path.read_bytes() for path in package.rglob("*.py")}
    compiled = {
        path for path, text in sources.items() if b"runtime.jit" in text or b"numba" in text
    }
    modules = {name for path in compiled for name in _CONSTANTS.findall(sources[path])}
    compiled |= {package / f"{name.decode().replace('.', '/')}.py" for name in modules}
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(compiled & sources.keys()):
        digest.update(sources[path])
    return digest.hexdigest()[:16]


class _HelperLibrary(codegen.JITCodeLibrary):
    """Leaves a helper unoptimised until it is inside a kernel.

    Optimised alone, its loops would be unrolled for unknown lengths, and could no longer collapse
    when the lengths turn out to be constants. That makes kernels half as fast.
    """

    def _optimize_final_module(self) -> None:
        pass


class _HelperCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


class _DigestCache(caching.NullCache):
    """Keeps one file per signature, written atomically. An unusable folder only costs time.

    A file starts with the checksum of the rest, because damaged machine code would still load, and
    would then crash the process or give wrong numbers.
    """

    def __init__(self, name: str, constants: tuple[int, ...]) -> None:
        self._name, self._constants = name, constants

    def _path(self, signature: Any, target: Any) -> Path:
        tag = sys.version, str(signature), self._constants, target.magic_tuple()
        key = hashlib.sha256(repr(tag).encode()).hexdigest()[:16]
        return cache_folder() / f"{self._name}-{key}.nbc"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        target_context.refresh()
        path = self._path(signature, target_context.codegen())
        with suppress(OSError):
            stored = path.read_bytes()
            code = stored[_CHECKSUM_BYTES:]
            if stored[:_CHECKSUM_BYTES] == _checksum(path, code):
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(code))
        progress.report("Compiling for this kind of model (once)")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        path, code = self._path(signature, result.codegen), serialize.dumps(result._reduce())
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_file(path, _checksum(path, code) + code)


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()
