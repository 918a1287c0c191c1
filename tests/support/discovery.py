"""Answers for model discovery that owe nothing to crnlang: simulators, enumerations and scores."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
from scipy import integrate

LIBRARY_SPECIES = "ABCD"
LIBRARY_TRUTH = {"convert[A,B]": 0.6, "join[B,C,D]": 1.5, "convert[D,C]": 0.4, "decay[B]": 0.2}
LIBRARY_DOSES = ((2, 0, 1, 0), (0, 1.5, 0.5, 1), (1, 1, 2, 0), (1, 0, 0, 2))


def library_names():
    """The candidate reactions of examples/reaction_library.crn."""
    names = [f"decay[{s}]" for s in LIBRARY_SPECIES]
    names += [f"convert[{i},{j}]" for i, j in itertools.permutations(LIBRARY_SPECIES, 2)]
    triples = itertools.permutations(LIBRARY_SPECIES, 3)
    return names + [f"join[{i},{j},{k}]" for i, j, k in triples if i < j]


def library_courses(rates, seed, noise=0.03):
    """Noisy time courses of the named reactions from each start, by SciPy."""

    def drift(_, x):
        change = np.zeros(len(x))
        for name, rate in rates.items():
            involved = [LIBRARY_SPECIES.index(s) for s in name[:-1].split("[")[1].split(",")]
            used = involved[:-1] or involved
            flux = rate * x[used].prod()
            change[used] -= flux
            change[involved[len(used) :]] += flux
        return change

    rng, times, tables = np.random.default_rng(seed), np.arange(1, 13) / 2, []
    for doses in LIBRARY_DOSES:
        path = integrate.solve_ivp(drift, (0, 6), doses, t_eval=times, rtol=1e-9, atol=1e-12).y
        table = {"time": times}
        table |= {f"dose[{s}]": dose for s, dose in zip(LIBRARY_SPECIES, doses, strict=True)}
        table |= dict(zip(LIBRARY_SPECIES, rng.normal(path, noise).round(3), strict=True))
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


DECAY, TRANSLATION, PROTEIN_DECAY, THRESHOLD = 0.0798744, 4.3376521, 0.3977772, 61.470113
SWITCHING_LEVEL = THRESHOLD * PROTEIN_DECAY / TRANSLATION  # Of mRNA.


def gene_snapshot(links, basal, seed, cells=1000, time=50, published=False):
    """The gene network by Euler-Maruyama. `links[i, j]` runs from gene i to gene j.

    As `published`, the start is rounded up, and the noise is Stratonovich's.
    """
    rng, step = np.random.default_rng(seed), 0.05
    mrna = np.tile(np.asarray(basal) / DECAY, (cells, 1))
    protein = mrna * TRANSLATION / PROTEIN_DECAY
    if published:
        mrna, protein = np.ceil(mrna), np.ceil(protein)

    def change(made, decay, amount):
        noise = np.sqrt((abs(made) + decay * abs(amount)) * step) * rng.standard_normal(made.shape)
        return (made - decay * (amount - published / 4)) * step + noise

    for _ in range(round(time / step)):
        power = (np.maximum(protein, 0) / THRESHOLD) ** 10
        bound = power / (1 + power)
        made = basal * (1 + bound @ np.maximum(links, 0) + (1 - bound) @ np.maximum(-links, 0))
        protein = protein + change(TRANSLATION * mrna, PROTEIN_DECAY, protein)
        mrna = mrna + change(made, DECAY, mrna)
    return pd.DataFrame(mrna.round(2), columns=[f"m{i + 1}" for i in range(len(basal))])


def expression_matrix(links, seed, cells):
    """Steady cells of examples/expression_network.crn, with random centres, scales and dropout."""
    basal = SWITCHING_LEVEL * DECAY / (1 + np.abs(links).sum(axis=0) / 2)
    mrna = gene_snapshot(links, basal, seed, cells, time=200)
    rng = np.random.default_rng([seed, 1])
    centre, scale, detection = rng.uniform([0.5, 0.1, 0.75], [1.2, 0.25, 1], (len(links), 3)).T
    levels = np.maximum(centre + scale * (mrna - SWITCHING_LEVEL) / SWITCHING_LEVEL**0.5, 0)
    return levels * (rng.random(levels.shape) < detection)


def random_gene_links(genes, count, seed, least=2):
    """`count` links of either sign, between random pairs, with sizes uniform from `least` to 10."""
    rng, links = np.random.default_rng(seed), np.zeros((genes, genes))
    chosen = rng.choice(np.flatnonzero(~np.eye(genes, dtype=bool)), count, replace=False)
    links.flat[chosen] = rng.uniform(least, 10, count) * rng.choice([-1, 1], count)
    return links


def gene_truth(links):
    return {f"a[m{i + 1},m{j + 1}]": links[i, j] for i, j in zip(*np.nonzero(links), strict=True)}


def published_truth(folder, network):
    truth = pd.read_csv(folder / "grn4" / "truth.csv").query(
        "net == @network and source != 'basal'"
    )
    return {f"a[{row.source},{row.target}]": row.strength for row in truth.itertuples()}


def with_truth(links, truth):
    """A links table with each true sign, and whether the stated sign is that one."""
    true = np.sign([truth.get(name, 0) for name in links["parameter"]])
    return links.assign(true=true, right=true == links["sign"])


def call_scores(links):
    """Signed F1, TPR and FPR of the calls above one half, in a table from `with_truth`."""
    called, real = links["probability"] > 0.5, links["true"] != 0
    hits = (called & links["right"]).sum()
    f1 = 2 * hits / (called.sum() + real.sum())
    return {"F1": f1, "TPR": hits / real.sum(), "FPR": called[~real].mean()}


def lasso_inclusion(design, response, sd, bound=100, kept=1.0, max_rate=1e5):
    """P(|theta| > kept) for each coefficient of a regression under `lasso`, over all subsets.

    Each subset's evidence is by importance sampling from its least-squares normal law. A
    coefficient below `kept` counts as zero, which the prior makes all but exact.
    """
    rng, count = np.random.default_rng(0), design.shape[1]
    subsets = np.array(list(itertools.product([False, True], repeat=count)))
    log_evidence = np.empty(len(subsets))
    for place, subset in enumerate(subsets):
        part = design[:, subset]
        covariance = np.linalg.inv(part.T @ part) * sd**2
        centre = covariance @ part.T @ response / sd**2
        noise = rng.standard_normal((2000, subset.sum())) @ np.linalg.cholesky(covariance).T
        sizes = np.abs(centre + noise)
        prior = ((sizes > kept) & (sizes < bound)) / (2 * max_rate * sizes**2)
        log_evidence[place] = -((response - part @ centre) ** 2).sum() / (2 * sd**2)
        log_evidence[place] += np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        log_evidence[place] += np.log(prior.prod(axis=1).mean() + 1e-300)
    weights = np.exp(log_evidence - log_evidence.max())
    return weights @ subsets / weights.sum()


def adaptation_response(row, nodes="ABC"):
    """Sensitivity and precision of a row of examples/adaptation.crn's topologies, by SciPy.

    It follows the amounts' logarithms: a node may dip to 1e-29 and recover, and an absolute
    tolerance would let it cross zero. Radau's method, unlike LSODA, settles on a slow spiral.
    """
    sources = [*(f"{i}," for i in nodes), None]
    names = [[f"[{i}{j}]" if i else f"_enzyme[{j}]" for j in nodes] for i in sources]
    halves = np.array([[row[f"K{name}"] for name in line] for line in names])
    rates = np.array([[row[f"k{n}" if n[0] == "[" else n[1:]] for n in line] for line in names])

    def drift(_, logs, signal):
        x = np.exp(np.clip(logs, -600, 0))
        saturation = np.where(rates > 0, (1 - x) / (1 - x + halves), x / (x + halves))
        change = np.append(x, 1) @ (rates * saturation)
        change[0] += row["k_signal"] * signal * (1 - x[0]) / (1 - x[0] + row["K_signal"])
        return change / x

    def run(start, signal):
        times = np.geomspace(1e-3, 1e6, 10_000)
        settings = {"rtol": 1e-6, "atol": 1e-7, "args": (signal,)}
        path = integrate.solve_ivp(drift, (0, 1e6), start, "Radau", times, **settings)
        assert path.success, path.message
        return path.y

    before = run(np.log(np.full(len(nodes), 0.5)), 0.5)[:, -1]
    output = np.expm1(run(before, 0.6)[2] - before[2])
    return np.abs(output).max() / 0.2, 0.2 / max(abs(output[-1]), 1e-300)


def adaptation_motifs(row, nodes="ABC"):
    """Whether a topology holds a negative loop through two or more nodes, and an incoherent
    feed-forward: paths of both signs from the input node to the output."""
    graph = nx.DiGraph()
    graph.add_nodes_from(nodes)
    for i, j in itertools.permutations(nodes, 2):
        if row[f"k[{i},{j}]"]:
            graph.add_edge(i, j, sign=np.sign(row[f"k[{i},{j}]"]))

    def sign(path):
        return np.prod([graph.edges[edge]["sign"] for edge in itertools.pairwise(path)])

    feedback = any(sign([*cycle, cycle[0]]) < 0 for cycle in nx.simple_cycles(graph))
    return feedback, len({sign(path) for path in nx.all_simple_paths(graph, "A", "C")}) == 2
