"""Reading, checking and converting models, with Antimony and libRoadRunner."""

from pathlib import Path

import antimony


def parse(_: int) -> None:
    antimony.clearPreviousLoads()
    assert antimony.loadAntimonyFile("model.ant") >= 0, antimony.getLastError()


def to_sbml(size: int) -> None:
    parse(size)
    Path("theirs.xml").write_text(antimony.getSBMLString())


def from_sbml(_: int) -> None:
    antimony.clearPreviousLoads()
    assert antimony.loadSBMLFile("model.xml") >= 0, antimony.getLastError()
    Path("theirs.ant").write_text(antimony.getAntimonyString())


def check(size: int) -> None:
    import roadrunner

    parse(size)
    roadrunner.Config.setValue(roadrunner.Config.LOADSBMLOPTIONS_CONSERVED_MOIETIES, True)
    roadrunner.Config.setValue(roadrunner.Config.LOADSBMLOPTIONS_RECOMPILE, True)
    roadrunner.RoadRunner(antimony.getSBMLString()).getConservationMatrix()
