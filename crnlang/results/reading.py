"""Opening a saved fit."""

import json
from os import PathLike
from pathlib import Path

from crnlang.errors import DataError
from crnlang.garbage import collection_paused
from crnlang.results.encoding import FORMAT_VERSION, Json, decode_run
from crnlang.results.fit import Fit
from crnlang.results.folder import recorded_seed
from crnlang.results.netcdf import read_header, read_outcomes


@collection_paused()
def load_fit(path: str | PathLike[str]) -> Fit:
    """The fit that was saved in this folder, or in this posterior.nc, by any release so far."""
    path = Path(path)
    file = path if path.is_file() else path / "posterior.nc"
    if not file.exists():
        if recorded_seed(path) is not None and not (path / "run.json").exists():
            raise DataError("this run has not finished", str(path), "repeat its command to resume")
        raise DataError("there is no saved fit here: it has no posterior.nc", str(path))
    try:
        if (path / "run.json").exists():
            _check_version(json.loads((path / "run.json").read_bytes()), path)
        header = read_header(file)
        _check_version(header, path)
        run = decode_run(header["run"])
        outcomes = read_outcomes(file, run, header["outcomes"])
        return Fit(run, outcomes, header["notes"], header["details"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        message = f"this is not a saved fit, or it is damaged: {error}"
        raise DataError(message, str(path)) from None


def _check_version(record: Json, path: Path) -> None:
    if (version := record["format_version"]) > FORMAT_VERSION:
        message = f"this fit has format_version {version}; this release reads {FORMAT_VERSION}"
        raise DataError(message, str(path), "upgrade crnlang")
