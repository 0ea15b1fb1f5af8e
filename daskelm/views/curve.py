"""The dashboard's curve as SVG. Matplotlib would take most of a slider's time to draw it."""

import numpy as np

from daskelm.linalg.arrays import Floats, Integers

_LEFT, _RIGHT, _TOP, _BOTTOM = 80, 530, 12, 220


def curve_svg(sizes: Integers, errors: Floats, marked: int) -> str:
    finite = np.isfinite(errors)
    if not finite.any():
        return "There are too few rows to judge this ridge."
    low, high = errors[finite].min(), errors[finite].max()
    xs = np.interp(sizes, [0, sizes[-1]], [_LEFT, _RIGHT])
    ys = np.interp(np.where(finite, errors, high), [low, high], [_BOTTOM - 12, _TOP])
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs[finite], ys[finite], strict=True))
    labels = [
        (_LEFT - 6, y + 4, "end", f"{value:.4g}")
        for y, value in zip(
            np.linspace(_BOTTOM - 12, _TOP, 5), np.linspace(low, high, 5), strict=True
        )
    ]
    labels += [
        (_LEFT + (_RIGHT - _LEFT) * share, _BOTTOM + 16, "middle", f"{share * sizes[-1]:,.0f}")
        for share in np.linspace(0, 1, 5)
    ]
    labels.append((_RIGHT, _TOP + 4, "end", "validation RMSE against nodes"))
    text = "".join(f'<text x="{x}" y="{y}" text-anchor="{a}">{t}</text>' for x, y, a, t in labels)
    at = sizes == marked
    return (
        f'<svg width="560" height="{_BOTTOM + 22}" font-size="12" fill="currentColor" role="img">'
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="grey"/>{text}'
        f'<polyline points="{points}" fill="none" stroke="#1f77b4" stroke-width="2"/>'
        f'<circle cx="{xs[at][0]:.1f}" cy="{ys[at][0]:.1f}" r="5" fill="#d62728"/></svg>'
    )
