"""The memory that the solver's kernels share while they work through a batch."""

from crnlang.backends.ode.native import Doubles, Formula, Indices, Part, define_struct

# How a row ends.
DONE, NOT_FINITE, STALLED, TOO_MANY_STEPS, TOO_MANY_EVENTS, UNSETTLED, BAD_AMOUNT = range(7)
NEEDS_JACOBIAN = 7  # Stiff, and the stiff method is not compiled yet: the caller tries again.


class Run:
    """In Python every pointer is an address; in a kernel it is used as annotated."""

    # The model.
    size: int  # Species.
    width: int  # Slots in a row of `k`.
    clock: int  # The slot for the time that switches read, which is constant between stops.
    timed: int  # Whether anything varies with time between stops.
    events: int
    gaps: int  # Functions whose sign decides a trigger.
    summaries: int  # Their initial, final and peak values fill the slots after the clock.
    peaks: int  # Whether any peak is wanted.
    rates: Formula
    jacobian: Formula  # Fills `derivatives`, and then `size` derivatives by time.
    conditions: Formula  # Of each event, then the gaps.
    assign: Formula  # Runs the events that are flagged in `out`.
    watched: Formula  # The argument of each summary.
    score: Formula  # The distance and the goal.

    # The parts of the solver. Those that the model does not need are null.
    advance: Part
    explicit: Part
    implicit: Part
    has_implicit: int
    factor: Part
    substitute: Part
    lay_curve: Part
    interpolate: Part
    restart: Part
    keep_signs: Part
    react: Part
    locate: Part
    track: Part
    summarise: Part

    # The sparse matrix of the stiff method; see `sparsity.Pattern`.
    order: Indices
    starts: Indices
    columns: Indices
    diagonals: Indices

    # The request.
    rows: int
    relative: float
    floor: float
    max_steps: int
    settle: int  # Whether to stop once nothing changes.
    origin: float  # Switches and events read the time `origin + pace * t`.
    pace: float  # 1, or 0 where time stands still, just before zero.
    outputs: int
    all_times: Doubles  # (row, output): ascending, and then infinity.
    times_stride: int  # 0 where the rows share their times.
    stop_count: int
    all_x: Doubles  # (row, species), replaced by the last state.
    all_k: Doubles
    all_scales: Doubles  # (row, species): the size that each species is expected to reach.
    all_largest: Doubles  # (row, species): the size that it did reach.
    all_stops: Doubles  # (row, stop): when a rate jumps or an event is due, and then infinity.
    all_paths: Doubles  # (row, output, species)
    all_scores: Doubles  # (row, 2)
    all_ends: Doubles  # (row,): the time to reach, replaced by the time reached.
    all_statuses: Indices

    # The row in hand.
    x: Doubles
    k: Doubles
    scales: Doubles
    largest: Doubles
    times: Doubles
    path: Doubles
    written: int  # Outputs so far.
    t: float
    stop: float
    end: float
    status: int
    steps: int
    firings: int
    begun: int
    stiff: int
    settled: int
    fastest: float  # The fastest rate of relaxation so far.

    # The step in hand.
    h: float
    proposal: float  # The next step's length, before any stop cuts it.
    dense: int  # Whether the method must fill `curve`.
    error: float  # Squared, in units of the tolerance.
    rate: float  # An estimate of the Jacobian's largest eigenvalue.
    reached: float  # Where the step ends: earlier than `t + h` after a trigger.
    triggered: int
    asked: float  # The time for `interpolate`.

    # Scratch.
    slope: Doubles
    ahead: Doubles
    slope_ahead: Doubles
    slack: Doubles  # The absolute tolerance of each species.
    anchor: Doubles  # The state when it last moved by more than the tolerance.
    probe: Doubles
    unknown: Doubles  # The vector that `substitute` solves for, in place.
    stages: Doubles
    curve: Doubles  # x(t + s h) = x + s (c0 + (1 - s) (c1 + s (c2 + s c3)))
    derivatives: Doubles
    factors: Doubles
    truths: Doubles
    samples: Doubles


RunMemory, address_of = define_struct(Run)
