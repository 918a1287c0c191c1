"""From XML text to libSBML's objects, with its faults as located errors."""

import re
from typing import Any, TypeAlias
from xml.parsers import expat

from crnlang.errors import ModelError, OptionError, Span, UnsupportedError

try:
    import libsbml
except ImportError:
    _INSTALL = "install it with `pip install 'crnlang[sbml]'`"
    raise OptionError("SBML needs python-libsbml", help=_INSTALL) from None

__all__ = ["Document", "Element", "libsbml", "listed"]

MAX_XML_DEPTH = 300  # libSBML's reader recurses, and would crash the process.
# libSBML reads the number `1,5` as 1, and reports nothing.
_BAD_NUMBER = re.compile(r"<(?:\w+:)?cn\b[^>]*>([-+.\deE\s]*+[^<]+)")

Element: TypeAlias = Any  # A libSBML object.


def listed(elements: Element) -> list[Element]:
    """What a libSBML list holds. Its own iterator takes three times as long."""
    return list(map(elements.get, range(elements.size())))


class Document:
    def __init__(self, text: str, file: str) -> None:
        self.file = file
        _check_xml(text, file)
        if bad := _BAD_NUMBER.search(text):
            where = Span(file, text.count("\n", 0, bad.start()) + 1)
            message = f"`{bad[1].strip()[:40]}` is not a number"
            raise ModelError(message, where, "decimals are written with a point")
        self._document = libsbml.readSBMLFromString(text)  # It owns every element's memory.
        self._check_packages()
        for number in range(self._document.getNumErrors()):
            fault = self._document.getError(number)
            if fault.isError() or fault.isFatal():
                detail = fault.getMessage().strip().splitlines()[-1].strip()
                message = f"this is not valid SBML: {fault.getShortMessage()}"
                raise ModelError(message, self.span(fault), detail)
        self.model = self._document.getModel()
        if self.model is None:
            raise ModelError("this SBML file holds no model", file)
        if self._document.getLevel() < 2:
            raise self.refusal("SBML Level 1", self.model, "save the model as Level 2 or 3")
        self.species = listed(self.model.getListOfSpecies())
        self.reactions = listed(self.model.getListOfReactions())
        self.rules = listed(self.model.getListOfRules())
        self.events = listed(self.model.getListOfEvents())

    def span(self, element: Element) -> Span:
        return Span(self.file, max(1, element.getLine()))

    def error(self, message: str, element: Element, help: str = "") -> ModelError:
        return ModelError(message, self.span(element), help)

    def refusal(self, feature: str, element: Element, help: str = "") -> UnsupportedError:
        return UnsupportedError(f"crnlang does not support {feature}", self.span(element), help)

    def _check_packages(self) -> None:
        """A package that is marked as required changes what the model means."""
        namespaces = self._document.getNamespaces()
        for number in range(namespaces.getLength() if namespaces else 0):
            prefix, uri = namespaces.getPrefix(number), namespaces.getURI(number)
            if not uri.endswith("/core") and self._document.getPackageRequired(uri):
                advice = "flatten the model first" if "/comp/" in uri else ""
                if self._document.getLevel() > 2:
                    raise self.refusal(f"the SBML package `{prefix}`", self._document, advice)


def _check_xml(text: str, file: str) -> None:
    parser = expat.ParserCreate()
    parser.ordered_attributes = True  # A list is made faster, and neither is read.
    depth = 0

    def here() -> Span:
        return Span(file, parser.CurrentLineNumber, parser.CurrentColumnNumber + 1)

    def enter(tag: str, attributes: object) -> None:
        nonlocal depth
        depth += 1
        if depth == 1 and tag.rpartition(":")[2] != "sbml":
            raise ModelError(f"this XML is not SBML: it opens with `<{tag}>`", here())
        if depth > MAX_XML_DEPTH:
            raise ModelError(f"the XML is nested deeper than the limit of {MAX_XML_DEPTH}", here())

    def leave(tag: str) -> None:
        nonlocal depth
        depth -= 1

    def refuse_doctype(*_: object) -> None:
        raise ModelError("an SBML file has no DOCTYPE, and its entities are not expanded", here())

    parser.StartElementHandler, parser.EndElementHandler = enter, leave
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise ModelError(f"this is not well-formed XML: {reason}", here()) from None
