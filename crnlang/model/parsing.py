"""From a model's text to the IR: names are declared first, so statements come in any order."""

from collections.abc import Iterable, Iterator

from crnlang.errors import ModelError, suggestion
from crnlang.garbage import collection_paused
from crnlang.grammar.source import Source
from crnlang.grammar.syntax import formula_tree, syntax_tree
from crnlang.grammar.tree import Branch, Token
from crnlang.model.expressions import Expr, symbol
from crnlang.model.families import Families, IndexOption, Scope
from crnlang.model.lowering import Lowering, Site
from crnlang.model.namespace import CONSTANTS, Entry, Kind
from crnlang.model.network import Model
from crnlang.model.statements import Builder

MAX_CHARACTERS = 5_000_000

_DECLARED = {
    "species": Kind.SPECIES,
    "param": Kind.PARAMETER,
    "input": Kind.INPUT,
    "observe": Kind.OBSERVABLE,
}
_DEFINED = {"let": Kind.LET, "report": Kind.REPORT}


@collection_paused()
def parse(
    text: str, *, name: str = "model", file: str | None = None, index: IndexOption | None = None
) -> Model:
    """Read a model written in the .crn language.

    `file` is what errors call the text. `index` replaces the labels of the indices that it names:
    `{"gene": ["Nanog", "Sox2"]}`.
    """
    file = file or f"<{name}>"
    if len(text) > MAX_CHARACTERS:
        raise ModelError(f"the model is over the limit of {MAX_CHARACTERS:,} characters", file)
    source = Source(text, file)
    tree = syntax_tree(source)
    if not tree.children:
        advice = "`crnlang new` lists examples to start from"
        raise ModelError("the model is empty", source.place(1, 1, 2), advice)
    lowering = Lowering(source, Families(source, tree, index or {}))
    statements = list(_expanded(tree, Scope(), lowering))
    for statement, scope in statements:
        _declare(statement, scope, lowering)
    lowering.names.check_columns()
    _resolve_formulas(lowering)
    return Builder(lowering).build(statements, name, text)


def parse_expression(text: str, names: Iterable[str], where: str = "--column") -> Expr:
    """A function of `names`, such as a table's columns. An awkward name goes in double quotes."""
    source, known = Source(text, where), dict.fromkeys(names)
    tree = formula_tree(source, known)
    lowering = Lowering(source, Families(source, Branch("block", []), {}))
    for name in known:
        lowering.names.declare(Entry(name, Kind.INPUT, tree, Scope(), symbol(name)))
    for branch in Branch("formula", [tree]).branches():
        for word in branch.children[branch.type == "call" :]:
            if isinstance(word, Token) and word.type == "NAME" and word not in known:
                raise source.error(f"there is no `{word}`", word, suggestion(word, known))
    return lowering.expression(tree, Site("the expression", CONSTANTS, Scope()))


def _expanded(block: Branch, scope: Scope, lowering: Lowering) -> Iterator[tuple[Branch, Scope]]:
    for statement in block.children:
        if statement.type == "loop":
            bindings, body = statement.children
            for inner in lowering.families.expand(bindings, body, scope, lowering.holds):
                yield from _expanded(body, inner, lowering)
        elif statement.type != "index":
            yield statement, scope
        elif scope.labels:
            raise lowering.source.error("an index cannot be declared inside a loop", statement)


def _declare(statement: Branch, scope: Scope, lowering: Lowering) -> None:
    if kind := _DEFINED.get(statement.type):
        reference, formula = statement.children
        name = lowering.name_of(reference, scope)
        lowering.names.declare(Entry(name, kind, reference, scope, formula=formula))
    elif kind := _DECLARED.get(statement.type):
        for declaration in statement.children:
            reference, _, law = declaration.children
            name = lowering.name_of(reference, scope)
            own = Kind.CELL_INPUT if kind is Kind.INPUT and law else kind
            lowering.names.declare(Entry(name, own, reference, scope, symbol(name)))


def _resolve_formulas(lowering: Lowering) -> None:
    """Give each `let` and report its value. A stack, since chains of them can be long."""
    stack = [*lowering.names.values.values(), *lowering.names.reports.values()][::-1]
    begun: dict[Entry, None] = {}  # In order, each waiting for the next.
    while stack:
        entry = stack[-1]
        missing = lowering.try_to_resolve(entry) if entry.value is None else []
        if not missing:
            begun.pop(stack.pop(), None)
            continue
        begun[entry] = None
        for needed in filter(begun.__contains__, missing):
            cycle = list(begun)[list(begun).index(needed) :]
            path = " -> ".join(step.name for step in [*cycle[:20], needed])
            message = f"`{needed.name}` is defined in terms of itself: {path}"
            raise lowering.source.error(message, needed.node)
        stack.extend(missing)
