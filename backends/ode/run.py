"""The memory of the solver's kernels: one `Run` for each lane, each working on its own row."""

from crnlang.backends.ode.native import Part, define_struct
from crnlang.backends.ode.pointers import Column, Doubles, Formula, Indices, Rows, WideFormula

# How a row ends.
DONE, NOT_FINITE, STALLED, TOO_MANY_STEPS, TOO_MANY_EVENTS, UNSETTLED, BAD_AMOUNT = range(7)
NEEDS_JACOBIAN = 7  # Stiff, and the stiff method is not compiled yet: the caller tries again.

# What a lane needs next.
EMPTY, AT_STOP, STEPPING = range(3)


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
    rates: WideFormula
    jacobian: WideFormula  # Fills `derivatives`, and then `size` derivatives by time.
    conditions: Formula  # Of each event, then the gaps.
    assign: Formula  # Runs the events that are flagged in `out`.
    watched: Formula  # The argument of each summary.
    score: Formula  # The distance and the goal.

    # The parts of the solver, by their functions' names. Those that no row needs are null.
    begin_row: Part
    end_row: Part
    pass_stop: Part
    restart: Part
    plan_step: Part
    judge_step: Part
    take_step: Part
    keep_signs: Part
    interpolate: Part
    probe_slope: Part
    explicit_step: Part
    has_implicit: int
    implicit_step: Part
    factor: Part
    substitute: Part
    lay_curve: Part
    multistep: int  # Whether the stiff method is `bdf`, and not `rosenbrock`.
    plan_degree: Part
    extrapolate: Part
    react: Part
    locate: Part
    summarise: Part
    track: Part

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
    stop_count: int
    times_stride: int  # 0 where the rows share their times.
    all_times: Doubles  # (row, output): ascending, and then infinity.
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
    phase: int
    row: int
    scales: Doubles
    largest: Doubles
    stops: Doubles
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
    settled: int
    last_stop: float
    still_since: float
    fastest: float  # The fastest rate of relaxation so far.

    # The step in hand.
    stiff: int
    votes: float  # For the other method, which takes over at 1.
    patience: float
    h: float
    proposal: float  # The next step's length, before any stop cuts it.
    growth: float  # How much longer than this one the next step may be.
    forced: int  # Successive steps that were taken despite their error.
    dense: int  # Whether the step needs its `curve`.
    any_dense: int  # In the first lane: whether any step does.
    error: float  # Squared, in units of the tolerance.
    rate: float  # An estimate of the Jacobian's largest eigenvalue.
    reached: float  # Where the step ends: earlier than `t + h` after a trigger.
    triggered: int
    asked: float  # The time for `interpolate` and `probe_slope`.
    degree: int  # The order of a multistep method, or 0 where it must start afresh.
    held: int  # Steps since the order was chosen.
    misses: int  # Successive steps whose error was too large.

    # Vectors. The methods step all lanes at once, given the first lane's `Run`.
    dials: Column  # What the methods are told and tell, by the indices below.
    x: Column
    k: Column
    slope: Column
    ahead: Column
    slope_ahead: Column
    slack: Column  # The absolute tolerance of each species.
    anchor: Column  # The state when it last moved by more than the tolerance.
    probe: Column
    stages: Column
    curve: Column  # x(t + s h) = x + s (c0 + (1 - s) (c1 + s (c2 + s c3)))
    derivatives: Column
    factors: Column
    past: Column  # See `bdf.TERMS`.
    spans: Column  # From each past state to the end of the step.
    weights: Column
    errors: Column  # By order.
    truths: Column
    samples: Column
    unknown: Rows  # What `substitute` solves for, in place.


# `SHIFT` is for `factor`. `TAKEN` is 1 where `x` has moved on since `past` was filled, else 0.
DIALS = 9
NOW, START, LENGTH, ERROR, CURVE_ERROR, SQUARED_RATE, SHIFT, DEGREE, TAKEN = range(DIALS)

RUN, address_of = define_struct(Run)
