"""The tile products: the only step of the kernel in which the arithmetics differ.

Each returns sums over a tile's rows of u = (h - origin) / unit, where the origin and the unit
are the arithmetic's own. `columns` holds the targets, as (column, row), within [-1, 1].
"""

from collections.abc import Iterator

from daskelm.linalg.arrays import MID_LEVEL, DeviceArray
from daskelm.linalg.backends.backend import Backend

_DIGITS = 3  # of base 180: targets keep about seven decimal places of their largest value


def float_products(
    backend: Backend, u: DeviceArray, columns: DeviceArray, panels: list[slice]
) -> Iterator[DeviceArray]:
    """U·columns, then for each panel its products with the earlier nodes and with itself."""
    xp = backend.xp
    yield backend.product(u, xp.astype(columns, u.dtype))
    for nodes in panels:
        yield backend.product(u[: nodes.stop, :], u[nodes, :])


def level_products(
    backend: Backend, levels: DeviceArray, columns: DeviceArray, panels: list[slice]
) -> Iterator[DeviceArray]:
    """The same for int8 levels, in exact integer arithmetic."""
    xp = backend.xp
    digits, rest = [], xp.astype(columns, xp.float32) * MID_LEVEL
    for _ in range(_DIGITS):
        digit = xp.round(rest)
        digits.append(xp.astype(digit + MID_LEVEL, xp.uint8))
        rest = (rest - digit) * (2 * MID_LEVEL)
        if not xp.any(rest):  # class indicators need one digit
            break
    # The last panel meets every node, so the digits share its pass over the tile.
    *earlier, last = panels
    joint = backend.level_product(levels, xp.concat([levels[last, :], *digits]))
    n_last, width = last.stop - last.start, columns.shape[0]
    by_digit = xp.astype(joint[:, n_last:], xp.float64)
    yield sum(
        by_digit[:, place * width : (place + 1) * width] / (MID_LEVEL * (2 * MID_LEVEL) ** place)
        for place in range(len(digits))
    )
    for nodes in earlier:
        yield backend.level_product(levels[: nodes.stop, :], levels[nodes, :])
    yield joint[:, :n_last]
