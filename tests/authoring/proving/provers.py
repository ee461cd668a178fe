from eqsat.authoring.proving.prove import Prover
from eqsat.authoring.soundness.examples import sketches_of


class OnFirstExample(Prover):
    """It varies nothing and runs no sample."""

    def __init__(self, rule):
        super().__init__(rule, is_wide=False)
        self._is_elementwise = False

    def _graphs(self):
        return ((sketch, False) for sketch in sketches_of(self._rule, self._rule.examples[:1]))
