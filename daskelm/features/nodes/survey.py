"""What a function that draws nodes is told."""

from dataclasses import dataclass

from daskelm.linalg.arrays import Floats, HostArray


@dataclass(frozen=True)
class Survey:
    """What is known of the scaled inputs."""

    n_features: int
    n_columns: int  # of the source, whose categories each become several features
    sample: HostArray  # distinct rows, as many as the recipe has asked for
    box: Floats  # (2, feature): the lowest and highest values


@dataclass(frozen=True)
class Choices:
    """The user's."""

    activation: str
    init: str
    seed: int
    weight_scale: float = 1.0
    n_thresholds: int | None = None
    given: tuple[Floats, Floats] | None = None  # the user's weights, (feature, node), and biases
