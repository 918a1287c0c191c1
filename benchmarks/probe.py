"""Call one function again and again in a fresh process, and print what each call has cost.

python probe.py '["module:function", [arguments], {options}]' SECONDS LIMIT

The first line is the CPU time from the start of the process, imports included. The calls stop
when the repeats have taken SECONDS. A call that takes LIMIT seconds ends the process; 0 is no
limit. Little is imported here, since it would be charged.
"""

import json
import os
import signal
import sys
import time
from pkgutil import resolve_name

MOST_REPEATS = 5


def main(job: str, seconds: str, limit: str) -> None:
    name, arguments, options = json.loads(job)
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Some peers print.
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    function = resolve_name(name)
    function(*arguments, **options)
    print(first := time.process_time(), file=answers)
    for _ in range(MOST_REPEATS):
        if time.process_time() - first >= float(seconds):
            break
        if "sympy" in sys.modules:  # A model that was just read would be read faster.
            sys.modules["sympy"].core.cache.clear_cache()
        signal.setitimer(signal.ITIMER_REAL, float(limit))
        start = time.process_time()
        function(*arguments, **options)
        print(time.process_time() - start, file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
