"""Settings for the processes that are our own. A library has no right to change its caller's."""

import atexit
import gc

_OBJECTS_AT_START = 600_000  # More than the imports make.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_garbage_rarely() -> None:
    """Imports make many lasting objects, and searching them for cycles slows every start."""
    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(lambda *_: gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS))
    atexit.register(gc.freeze)
