"""The slots of a cell's workspace, on which generated steps and their drivers agree.

A step takes the workspace `w` and the random state `r`, and returns whether it moved on. If not,
it has changed nothing but `NEXT`, and can be repeated once the driver has moved `STOP`.
"""

TIME = 0
STOP = 1  # The next output time, or else `END`.
START = 2  # Of the leg.
END = 3
NEXT = 4  # The time that the step would reach; NaN if a rate or an event's value is invalid.
BUDGET = 5  # The steps that are left.
WINDOW = 6  # The length to try for the next step, where that adapts.
SHOWN_AT = 7  # When the Langevin path was last looked at within a step.
FAULT_TIME = 8  # When the rates were read, if that was later than `TIME`.
# The next standard exponential. It is drawn a step early, so that no step waits for a logarithm.
WAIT = 9
STATE = 10  # The amounts, then whether each trigger's condition held, then the constants.

WORDS = 4  # Of random state: two for the path, and two for looking within a step.

# What a driver reports for a cell.
FINE, INVALID, EXHAUSTED = 0, 1, 2
