"""Generated modules, kept in the user's cache folder so that Numba compiles each only once."""

import atexit
import hashlib
import inspect
import shutil
import sys
import tempfile
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType

from crnlang.caching import cache_folder

_loading = threading.RLock()


def load_module(source: str, helpers: Sequence[ModuleType] = ()) -> ModuleType:
    """Import `source` from a file, beside which Numba keeps what it compiles.

    `helpers` are the modules whose code is compiled into it. Numba does not notice when they
    change, so their text is part of the file's name.
    """
    texts = (source, *map(_text_of, helpers))
    name = "crnlang_kernel_" + hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]
    with _loading:
        if name not in sys.modules:
            _import(name, source)
        return sys.modules[name]


def _import(name: str, source: str) -> None:
    try:
        path = _store(cache_folder() / "kernels", name, source)
    except OSError:
        path = _store(_private_folder(), name, source)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        # The text in hand is run, not the file: a damaged copy cannot change a result.
        exec(compile(source, path, "exec"), module.__dict__)
    except BaseException:
        del sys.modules[name]
        raise


def _store(folder: Path, name: str, source: str) -> Path:
    path = folder / f"{name}.py"
    (folder / "__pycache__").mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder / "__pycache__").close()  # Numba must be able to write here.
    try:
        # Never rewritten: Numba ties its cache to the file's time stamp. Nothing runs from the
        # file, so another process may safely see it half written.
        with path.open("x", encoding="utf-8") as file:
            file.write(source)
    except FileExistsError:
        pass
    return path


@cache
def _private_folder() -> Path:
    """Stands in for a cache folder that cannot be written, until this process ends."""
    folder = tempfile.mkdtemp(prefix="crnlang-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@cache
def _text_of(module: ModuleType) -> str:
    return inspect.getsource(module)
