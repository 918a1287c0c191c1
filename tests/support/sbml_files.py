"""Small SBML files, built by libSBML itself from formulas, and the SBML Test Suite's cases."""

import libsbml
import numpy as np
import pandas as pd


def fill(element, math=None, **attributes):
    """Set attributes by their SBML names, and the element's formula."""
    if math is not None:
        element.setMath(libsbml.parseL3Formula(math))
    for name, value in attributes.items():
        status = getattr(element, f"set{name[0].upper()}{name[1:]}")(value)
        assert status in (libsbml.LIBSBML_OPERATION_SUCCESS, libsbml.LIBSBML_UNEXPECTED_ATTRIBUTE)
    return element


class SbmlFile:
    """It starts with a compartment `V` of size 2."""

    def __init__(self, level=3, version=2):
        self.document = libsbml.SBMLDocument(level, version)
        self.model = self.document.createModel()
        fill(self.model.createCompartment(), id="V", size=2.0, spatialDimensions=3, constant=True)

    def species(self, id, **attributes):
        usual = {"hasOnlySubstanceUnits": False, "boundaryCondition": False, "constant": False}
        return fill(self.model.createSpecies(), id=id, compartment="V", **usual | attributes)

    def parameter(self, id, constant=True, **attributes):
        return fill(self.model.createParameter(), id=id, constant=constant, **attributes)

    def reaction(self, reactants, products, law, reversible=False, **local):
        id = f"r{self.model.getNumReactions() + 1}"
        reaction = fill(self.model.createReaction(), id=id, reversible=reversible, fast=False)
        for names, create in (
            (reactants, reaction.createReactant),
            (products, reaction.createProduct),
        ):
            for name in names.split():
                fill(create(), species=name, stoichiometry=1.0, constant=True)
        kinetics = fill(reaction.createKineticLaw(), law)
        for name, value in local.items():
            old = self.document.getLevel() == 2
            fill(
                kinetics.createParameter() if old else kinetics.createLocalParameter(),
                id=name,
                value=value,
            )
        return reaction

    def rule(self, variable, math):
        return fill(self.model.createAssignmentRule(), math, variable=variable)

    def initially(self, symbol, math):
        return fill(self.model.createInitialAssignment(), math, symbol=symbol)

    def event(self, trigger, initial_value=True, **assignments):
        event = fill(self.model.createEvent(), useValuesFromTriggerTime=True)
        fill(event.createTrigger(), trigger, initialValue=initial_value, persistent=True)
        for variable, math in assignments.items():
            fill(event.createEventAssignment(), math, variable=variable)
        return event

    @property
    def text(self):
        return libsbml.writeSBMLToString(self.document)


def validation_errors(text):
    document = libsbml.readSBMLFromString(text)
    document.checkConsistency()
    faults = map(document.getError, range(document.getNumErrors()))
    return [fault.getMessage() for fault in faults if fault.isError() or fault.isFatal()]


class SuiteCase:
    def __init__(self, folder, number):
        [self.path] = folder.glob(f"{number}-sbml-*.xml")
        lines = (folder / f"{number}-settings.txt").read_text().splitlines()
        self.settings = {key: value.strip() for key, _, value in (x.partition(":") for x in lines)}
        self.expected = pd.read_csv(folder / f"{number}-results.csv").rename(columns=str.strip)
        self.species = [name.strip() for name in self.settings["amount"].split(",") if name.strip()]
        start, duration = float(self.settings["start"]), float(self.settings["duration"])
        self.times = np.linspace(start, start + duration, int(self.settings["steps"]) + 1)
