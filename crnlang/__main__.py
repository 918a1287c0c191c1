"""`python -m crnlang`, for environments whose scripts are not on the path."""

from crnlang.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
