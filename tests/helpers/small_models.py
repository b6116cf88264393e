"""Short ways to state a small problem and to ask about it."""

import lyapswitch as ls
from lyapswitch.core.questions.problem import EXAMPLES


def model(name):
    return ls.load(EXAMPLES / f"engineering/{name}.yaml")


def single(dynamics, domain=1, **keys):
    shape = {"box": domain} if isinstance(domain, dict) else {"ball": domain}
    return ls.Problem(states=list(dynamics), domain=shape, modes={"m": {"dynamics": dynamics}}, **keys)


def certify(problem, **settings):
    return ls.certify(problem, workers=0, **settings)


def converges(problem):
    certificate = certify(problem, candidate="quadratic").certificate
    return certificate is not None and certificate.bound == 0
