"""A PyTorch optimizer that treats training as a switched system and picks each step's rule by a Lyapunov function."""

from lyapswitch.optim.affine import AffineModel, fit_mode
from lyapswitch.optim.calibration import collect_runs
from lyapswitch.optim.certificate import Certificate
from lyapswitch.optim.classic import CLASSIC_MODES, Mode
from lyapswitch.optim.log import states
from lyapswitch.optim.model import SwitchedModel, fit_model
from lyapswitch.optim.optimizer import SwitchedOptimizer

__all__ = [
    "CLASSIC_MODES",
    "AffineModel",
    "Certificate",
    "Mode",
    "SwitchedModel",
    "SwitchedOptimizer",
    "collect_runs",
    "fit_mode",
    "fit_model",
    "states",
]
