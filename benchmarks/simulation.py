"""Gillespie's method against rebop, GillesPy2's C++ solver and libRoadRunner.

Peers get their best case: one long run with two outputs, their compilation left out. crnlang goes
through `crnlang.simulate`, table included. Costs are CPU time for each event, on one core.
"""

import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from harness import CRNLANG, EXAMPLES, Row, report, run_command, wall_seconds
from llvmlite.binding import get_host_cpu_features

import crnlang

Reaction = tuple[list[str], list[str], float]
Job = Callable[[], object]


@dataclass(frozen=True)
class Network:
    name: str
    amounts: dict[str, int]
    reactions: list[Reaction]

    def model(self, counting: bool = False) -> crnlang.Model:
        lines = [f"species {name} = {amount}" for name, amount in self.amounts.items()]
        for left, right, rate in self.reactions:
            sides = (" + ".join(side) or "0" for side in (left, right + ["Events"] * counting))
            lines.append(f"{' -> '.join(sides)} @ {rate}")
        watched = "Events" if counting else next(iter(self.amounts))
        return crnlang.parse(
            "\n".join([*lines, "species Events" * counting, f"observe n = {watched}"])
        )

    def events(self, duration: float) -> float:
        """The mean for one cell."""
        cells = crnlang.simulate(self.model(True), cells=8, times=duration, seed=1)
        return float(cells["n"].mean())


def network(name: str, amounts: dict[str, int], listing: str) -> Network:
    reactions = []
    for item in listing.split(";"):
        sides, rate = item.split("@")
        left, right = (side.split() for side in sides.split(">"))
        reactions.append((left, right, float(rate)))
    names = dict.fromkeys((s for left, right, _ in reactions for s in left + right), 0)
    return Network(name, names | amounts, reactions)


TELEGRAPH = network("Telegraph", {"Off": 1}, "Off>On@0.8; On>Off@2; On>On M@20; M>@1")
# Vilar, Kueh, Barkai and Leibler 2002.
VILAR = network(
    "Vilar oscillator",
    {"Da": 1, "Dr": 1},
    """Da A>Ba@1; Ba>Da A@50; Dr A>Br@1; Br>Dr A@100; Da>Da Ma@50; Ba>Ba Ma@500; Dr>Dr Mr@0.01;
    Br>Br Mr@50; Ma>Ma A@50; Mr>Mr R@5; A R>C@2; C>R@1; Ma>@10; Mr>@0.5; A>@1; R>@0.2""",
)


def gene_network(reactions: int) -> Network:
    """Genes of five reactions each. A random other gene's protein turns each one off."""
    genes, rng = reactions // 5, np.random.default_rng(0)
    listing = [
        f"Off{i}>On{i}@1; On{i} P{j}>Off{i} P{j}@0.05; On{i}>On{i} P{i}@{rng.uniform(10, 40):.1f};"
        f"P{i}>@1; P{i} P{k}>P{k}@0.01"
        for i in range(genes)
        for j, k in [(i + rng.integers(1, genes, size=2)) % genes]
    ]
    return network("Gene network", {f"On{i}": 1 for i in range(genes)}, ";".join(listing))


def rebop_jobs(net: Network, duration: float) -> list[Job]:
    import rebop

    system = rebop.Gillespie()
    for left, right, rate in net.reactions:
        system.add_reaction(rate, left, right)
    options = {"tmax": duration, "nb_steps": 1, "rng": 1, "var_names": list(net.amounts)[:1]}
    forms = (False, True) if len(net.reactions) <= 20 else (True,)  # Dense would take minutes.
    return [lambda s=s: system.run(net.amounts, sparse=s, **options) for s in forms]


def gillespy_jobs(net: Network, duration: float) -> list[Job]:
    import gillespy2

    model = gillespy2.Model()
    model.add_species([gillespy2.Species(n, a, mode="discrete") for n, a in net.amounts.items()])
    for number, (left, right, rate) in enumerate(net.reactions):
        constant = model.add_parameter(gillespy2.Parameter(f"rate{number}", rate))
        sides = dict.fromkeys(left, 1), dict.fromkeys(right, 1)
        model.add_reaction(gillespy2.Reaction(f"reaction{number}", *sides, rate=constant))
    model.timespan(np.array([0, duration]))
    solver = gillespy2.SSACSolver(model=model, variable=False)
    return [lambda: solver.run(seed=1)]


def roadrunner_jobs(net: Network, duration: float) -> list[Job]:
    import roadrunner

    from crnlang.sbml.writing import to_sbml

    runner = roadrunner.RoadRunner(to_sbml(net.model()))
    runner.setIntegrator("gillespie")
    runner.integrator.seed, runner.integrator.variable_step_size = 1, False
    return [lambda: (runner.reset(), runner.simulate(0, duration, 2))]


PEERS = {"rebop": rebop_jobs, "GillesPy2, C++": gillespy_jobs, "libRoadRunner": roadrunner_jobs}


def cpu_with_children(job: Job, repeats: int = 2) -> float:
    """The least of the runs. GillesPy2's solver is a child process."""

    def clock() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    costs = []
    for _ in range(repeats):
        start = clock()
        job()
        costs.append(clock() - start)
    return min(costs)


def per_event(net: Network, cells: int, duration: float, long_run: float) -> Iterator[Row]:
    model, size = net.model(), len(net.reactions)

    def ours(count: int, until: float) -> float:
        cost = cpu_with_children(
            lambda: crnlang.simulate(model, cells=count, times=until, workers=1)
        )
        return 1e9 * cost / (count * net.events(until))

    many = ours(cells, duration)
    wide = get_host_cpu_features().get("avx512f")
    costs = {}
    for peer, jobs in PEERS.items():
        if jobs is gillespy_jobs and size > 100:
            # Its fixed cost for a run is many seconds here, and is taken off.
            short, long = (cpu_with_children(jobs(net, t)[0], 1) for t in (1e-6, long_run))
            cost = long - short
        else:
            cost = min(map(cpu_with_children, jobs(net, long_run)))
        costs[peer] = 1e9 * cost / net.events(long_run)
        goal = (10 if wide else 4) if peer == "rebop" and size <= 20 else 2
        yield Row(
            f"{net.name}, {size} reactions, {cells:,} cells", many, peer, costs[peer], "ns", goal
        )
    best = min(costs, key=costs.__getitem__)
    yield Row(f"{net.name}, {size} reactions, one cell", ours(1, long_run), best, costs[best], "ns")


def two_cores() -> Row:
    model = VILAR.model()
    one, two = (
        wall_seconds(lambda w=w: crnlang.simulate(model, cells=1024, times=40, workers=w), 2)
        for w in (1, 2)
    )
    return Row("Vilar oscillator on two cores", two, "One core", one, goal=1.8)


def memory() -> Row:
    command = (CRNLANG, "simulate", EXAMPLES / "telegraph.crn", "--quiet", "--cells", 1000)
    _, short, long = (run_command(*command, "--times", t)[1] for t in (1, 1, 20_000))
    return Row("Peak memory for 3e8 events", long, "For 1e5 events", short, "MB", goal=0.95)


def rows() -> Iterator[Row]:
    # First, while this process is small: a child's peak memory starts from its parent's.
    yield memory()
    yield from per_event(TELEGRAPH, 10_000, 100, 2e5)
    yield from per_event(VILAR, 256, 50, 400)
    yield from per_event(gene_network(100), 256, 40, 1000)
    yield from per_event(gene_network(1000), 64, 10, 40)
    yield two_cores()


if __name__ == "__main__":
    report(rows())
