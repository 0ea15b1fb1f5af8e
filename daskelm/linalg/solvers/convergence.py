"""What users can ask about an iterative solve."""

from dataclasses import dataclass, field
from functools import cached_property

from daskelm.linalg.solvers.admm import Partitioned


@dataclass(frozen=True)
class Convergence:
    """How an iterative solve went. The last four fields are ADMM's."""

    n_iter: int
    converged: bool
    residuals: list[tuple[int, float]] = field(repr=False)  # |gradient| / |HᵀT|, at some steps
    n_partitions: int | None = None
    rho: float | None = None
    relaxation: float | None = None
    system: Partitioned | None = field(default=None, repr=False)

    @cached_property
    def relaxation_bound(self) -> float | None:
        """ADMM converges if and only if the relaxation is below this."""
        return self.system.bound(self.rho) if self.system and self.rho else None

    @cached_property
    def predicted_rate(self) -> float | None:
        """The factor by which a late step of ADMM, without restarts, shrinks the error."""
        if self.system and self.rho and self.relaxation:
            return self.system.rate(self.rho, self.relaxation)
        return None
