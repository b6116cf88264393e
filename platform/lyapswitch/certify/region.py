"""`goal: region`: the conditions are needed only inside the region, and the region is to be large."""

from lyapswitch.certify.plans import Plan
from lyapswitch.certify.synthesis import Synthesis


def largest_region(synthesis: Synthesis, plan: Plan) -> bool:
    return False
