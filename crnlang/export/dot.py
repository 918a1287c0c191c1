"""The network as a Graphviz graph: species are ellipses, and reactions are small boxes."""

from crnlang.model.network import Model
from crnlang.model.printing import Printer
from crnlang.model.structure import reaction_graph

_LONGEST_RATE = 40


def to_dot(model: Model) -> str:
    printer = Printer(model.lets, model.species_names)
    # Nodes are numbered, so a name appears only inside a label.
    nodes: dict[str | int, str] = {name: f"s{i}" for i, name in enumerate(model.species_names, 1)}
    lines = ["rankdir=LR", 'node [fontname="Helvetica"]', 'edge [fontname="Helvetica"]']
    lines += [f"{node} [label={_quoted(str(name))}]" for name, node in nodes.items()]
    for number, reaction in enumerate(model.reactions):
        nodes[number], rate = f"r{number + 1}", printer.rate(reaction)
        label = rate if len(rate) <= _LONGEST_RATE else f"{rate[: _LONGEST_RATE - 3]}..."
        lines.append(
            f"{nodes[number]} [shape=box, height=0.2, fontsize=10, label={_quoted(label)}]"
        )
    for tail, head, edge in reaction_graph(model).edges(data=True):
        style = " [style=dashed, arrowhead=odot]" if edge["role"] == "modifier" else ""
        count = f" [label={edge['count']}]" if edge["count"] > 1 else ""
        lines.append(f"{nodes[tail]} -> {nodes[head]}{style}{count}")
    return f"digraph {_quoted(model.name)} {{\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(text: str) -> str:
    """Graphviz reads backslash escapes and HTML entities in a label."""
    escapes = {"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " "}
    return f'"{text.translate(str.maketrans(escapes))}"'
