"""Run every benchmark, or those named, each in a fresh process: `python benchmarks/run.py ode`."""

import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
SECTIONS = (
    *("grid", "start_up", "steady_state", "transcriptome", "reading", "formats"),
    *("simulation", "ode", "abc_smc", "time_resolved", "discovery", "results"),
)


def main(names: list[str]) -> int:
    # One BLAS thread, so that a row for one core is on one core, for the peers too.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    failed = []
    for name in names or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        command = [sys.executable, FOLDER / f"{name}.py"]
        if subprocess.run(command, env=environment, check=False).returncode:
            failed.append(name)
    if failed:
        print(f"\nThese did not finish: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
