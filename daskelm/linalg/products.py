"""The tile products: the only step of the kernel in which the arithmetics differ.

Each returns sums over a tile's rows of u = (h - origin) / unit, where the origin and the unit
are the arithmetic's own. `columns` holds the targets, as (column, row), within [-1, 1].
"""

from collections.abc import Iterator, Sequence

from daskelm.linalg.arrays import MID_LEVEL, DeviceArray, Floats
from daskelm.linalg.backends.backend import Backend

_DIGITS = 3  # of base 180: targets keep about seven decimal places of their largest value
SHARE_STEPS = MID_LEVEL * (2 * MID_LEVEL) ** (_DIGITS - 1)  # that the digits tell apart in 0..1


def float_products(
    backend: Backend, u: DeviceArray, columns: DeviceArray, panels: list[slice]
) -> Iterator[DeviceArray]:
    """U·columns, then for each panel its products with the earlier nodes and with itself."""
    xp = backend.xp
    yield backend.product(u, xp.astype(columns, u.dtype))
    for nodes in panels:
        yield backend.product(u[: nodes.stop, :], u[nodes, :])


def level_products(
    backend: Backend, blocks: Sequence[DeviceArray], columns: DeviceArray, panels: list[slice]
) -> Iterator[DeviceArray]:
    """The same for int8 levels, in exact integer arithmetic.

    The nodes come in blocks, so that kept H is multiplied where it lies. The last has the panels.
    """
    xp = backend.xp
    *known, levels = blocks
    n_known = sum(block.shape[0] for block in known)
    panels = [slice(max(0, p.start - n_known), max(0, p.stop - n_known)) for p in panels]

    def multiply(left: DeviceArray, right: DeviceArray) -> DeviceArray:
        products = backend.level_products([*known, left], right)
        return xp.concat(products) if known else products[0]

    digits = _digits(backend, columns)
    # The last panel meets every node, so the digits share its pass over the tile.
    *earlier, last = panels
    joint = multiply(levels, xp.concat([levels[last, :], *digits]))
    n_last = last.stop - last.start
    yield _from_digits(backend, joint[:, n_last:], columns.shape[0])
    for nodes in earlier:
        yield multiply(levels[: nodes.stop, :], levels[nodes, :])
    yield joint[:, :n_last]


def weighted_level_products(
    backend: Backend, levels: DeviceArray, shares: Floats, columns: DeviceArray, panels: list[slice]
) -> Iterator[DeviceArray]:
    """The same with each row counted by its share, for nodes that must not be rounded again.

    The shares are multiples of 1 / SHARE_STEPS up to 1, and `columns` is weighted already.
    """
    xp = backend.xp
    yield next(level_products(backend, [levels], columns, [slice(0, 0)]))
    by_row = backend.put(shares[None])
    digits = [digit - MID_LEVEL for digit in _digits(backend, by_row)]  # modulo 256
    for nodes in (nodes for nodes in panels if nodes.stop):
        left, panel = levels[: nodes.stop, :], levels[nodes, :]
        if int(xp.min(panel)) >= MID_LEVEL - 1 and int(xp.max(panel)) <= MID_LEVEL + 1:
            signs = panel - MID_LEVEL  # as rules are, so that a digit times a node is a level
            right = xp.concat([signs * digit + MID_LEVEL for digit in digits])
            yield _from_digits(backend, backend.level_product(left, right), panel.shape[0])
        else:
            u = xp.astype(left, xp.float64)
            u -= MID_LEVEL
            yield backend.product(u, u[nodes, :] * by_row)


def _digits(backend: Backend, columns: DeviceArray) -> list[DeviceArray]:
    """Values within [-1, 1] as levels, the most significant first."""
    xp = backend.xp
    digits, rest = [], xp.astype(columns, xp.float32) * MID_LEVEL
    for _ in range(_DIGITS):
        digit = xp.round(rest)
        digits.append(xp.astype(digit + MID_LEVEL, xp.uint8))
        rest = (rest - digit) * (2 * MID_LEVEL)
        if not xp.any(rest):  # class indicators need one digit
            break
    return digits


def _from_digits(backend: Backend, products: DeviceArray, width: int) -> DeviceArray:
    """Products with some values, from those with each of their digits side by side."""
    xp, n_digits = backend.xp, products.shape[1] // width
    total = xp.astype(products[:, :width], xp.float64)
    for place in range(1, n_digits):
        total *= 2 * MID_LEVEL
        total += xp.astype(products[:, place * width : (place + 1) * width], xp.float64)
    total /= MID_LEVEL * (2 * MID_LEVEL) ** (n_digits - 1)
    return total
