"""What a solver is, and which there are."""

from typing import Protocol

from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.admm import Admm
from daskelm.linalg.solvers.conjugate_gradients import ConjugateGradients
from daskelm.linalg.solvers.ridge import Cholesky, Solution, Start
from daskelm.linalg.summary import Summary


class Solver(Protocol):
    """A frozen dataclass, whose fields are its `solver_options`."""

    def solve(self, summary: Summary, alpha: float, backend: Backend, start: Start) -> Solution: ...


SOLVERS: dict[str, type[Solver]] = {"cholesky": Cholesky, "cg": ConjugateGradients, "admm": Admm}
