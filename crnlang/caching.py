"""Where what is slow to build, and can always be built again, is kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("CRNLANG_CACHE") or user_cache_path("crnlang", appauthor=False))
