# What a type checker or an editor sees of the names that `__init__.py` loads when they are first used.

from lyapswitch.checking.candidates import verify as verify
from lyapswitch.checking.certificate import Certificate as Certificate
from lyapswitch.checking.certificate import check as check
from lyapswitch.core.errors import InputError as InputError
from lyapswitch.core.questions.checker import Counterexample as Counterexample
from lyapswitch.core.questions.checker import Verdict as Verdict
from lyapswitch.core.questions.problem import Problem as Problem
from lyapswitch.core.questions.problem import examples as examples
from lyapswitch.core.questions.problem import load as load
from lyapswitch.falsification.witness import Witness as Witness
from lyapswitch.reporting.result import Result as Result
from lyapswitch.simulation.simulate import simulate as simulate
from lyapswitch.surveys.survey import survey as survey
from lyapswitch.synthesis.rates.run import growth_rate as growth_rate
from lyapswitch.synthesis.run import certify as certify

__version__: str
