"""Lower bounds on f in each box of a k-d tree: a constant, and a plane. Floats only.

Value functions are often nearly linear, and for q = 1 far moves then nearly tie with near ones. A
constant bound cannot rule such boxes out; a plane can. With n axes, node k's bounds start at
`lower_bounds[k·(n + 2)]`: the least f, the plane's intercept (its value at the box's centre)
and its gradient. States where f is infinite, as unlisted ones are, play no part.
"""

import math

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import ROUNDOFF
from lpmdp.jit import compilable, inlined


@inlined
def _rounded_down(intercept: float, terms: float, axes: int) -> float:
    """Allow for the rounding of an intercept less `terms`, which are given in absolute value."""
    return intercept - ROUNDOFF * ((axes + 2) * abs(intercept) + (axes + 8) * terms)


@inlined
def _centre(boxes: Array, node: int, axis: int) -> float:
    centre: float = (boxes[node, 0, axis] + boxes[node, 1, axis]) / 2
    return centre


@inlined
def _half(boxes: Array, node: int, axis: int) -> float:
    centre = _centre(boxes, node, axis)
    half: float = max(centre - boxes[node, 0, axis], boxes[node, 1, axis] - centre)
    return half


@compilable
def fit_bounds(points: Array, boxes: Array, members: Array, f: Array, lower_bounds: Array) -> None:
    """Fill `lower_bounds`, from the leaves up. Any gradient is valid if the intercept is proved."""
    leaves, stride = len(members), points.shape[1] + 2
    for node in range(leaves, 2 * leaves):
        _fit_leaf(points, boxes, node, members[node - leaves], f, lower_bounds[node * stride :])
    for node in range(leaves - 1, 0, -1):
        left, right = lower_bounds[2 * node * stride :], lower_bounds[(2 * node + 1) * stride :]
        _merge(boxes, node, left, right, lower_bounds[node * stride :])


@inlined
def _fit_leaf(
    points: Array, boxes: Array, node: int, inside: Array, f: Array, bounds: Array
) -> None:
    """Regress f on each axis alone, which is exact for a linear f on a full grid."""
    mean, least, count = 0.0, math.inf, 0
    for state in inside:
        if f[state] < math.inf:
            mean, least, count = mean + f[state], min(least, f[state]), count + 1
    count = max(count, 1)
    mean, size = mean / count, 0.0
    for axis in range(points.shape[1]):
        total = squares = products = 0.0
        for state in inside:
            if f[state] < math.inf:
                x = points[state, axis] - _centre(boxes, node, axis)
                total, squares = total + x, squares + x * x
                products += x * (f[state] - mean)
        spread = squares - total * total / count
        bounds[2 + axis] = products / spread if spread > 0 else 0.0
        size += abs(bounds[2 + axis]) * _half(boxes, node, axis)
    intercept = math.inf if least < math.inf else 0.0
    for state in inside:
        below = f[state]
        for axis in range(points.shape[1]):
            below -= bounds[2 + axis] * (points[state, axis] - _centre(boxes, node, axis))
        intercept = min(intercept, below)
    bounds[0], bounds[1] = least, _rounded_down(intercept, size, points.shape[1])


@inlined
def _merge(boxes: Array, node: int, left: Array, right: Array, bounds: Array) -> None:
    """Average the children's gradients, adjust that to both intercepts, and stay below."""
    # Any plane holds in a box without a finite f, so such a child takes its sibling's.
    empty, full, side = (left, right, 0) if left[0] == math.inf else (right, left, 1)
    if empty[0] == math.inf:
        empty[1] = full[1]
        for axis in range(boxes.shape[2]):
            step = _centre(boxes, 2 * node + side, axis) - _centre(boxes, 2 * node + 1 - side, axis)
            empty[1], empty[2 + axis] = empty[1] + full[2 + axis] * step, full[2 + axis]
    misfit, length = right[1] - left[1], 0.0
    for axis in range(boxes.shape[2]):
        step = _centre(boxes, 2 * node + 1, axis) - _centre(boxes, 2 * node, axis)
        bounds[2 + axis] = (left[2 + axis] + right[2 + axis]) / 2
        misfit, length = misfit - bounds[2 + axis] * step, length + step * step
    size = 0.0
    for axis in range(boxes.shape[2]):
        step = _centre(boxes, 2 * node + 1, axis) - _centre(boxes, 2 * node, axis)
        bounds[2 + axis] += misfit * step / length if length > 0 else 0.0
        steepest = abs(bounds[2 + axis]) + max(abs(left[2 + axis]), abs(right[2 + axis]))
        size += steepest * _half(boxes, node, axis)
    intercept = min(
        _under(boxes, 2 * node, left, bounds), _under(boxes, 2 * node + 1, right, bounds)
    )
    bounds[0], bounds[1] = min(left[0], right[0]), _rounded_down(intercept, size, boxes.shape[2])


@inlined
def _under(boxes: Array, child: int, own: Array, parent: Array) -> float:
    """The greatest intercept that keeps the `parent` plane under the child's `own` in its box."""
    intercept: float = own[1]
    for axis in range(boxes.shape[2]):
        offset = _centre(boxes, child, axis) - _centre(boxes, child // 2, axis)
        misfit = abs(own[2 + axis] - parent[2 + axis])
        intercept -= parent[2 + axis] * offset + misfit * _half(boxes, child, axis)
    return intercept


@inlined
def lagrangian_bound(
    boxes: Array,
    lower_bounds: Array,
    node: int,
    origin: Array,
    penalty: float,
    steepness: float,
    squared: bool,
) -> float:
    """A lower bound, in the node's box, on f plus a penalty that grows away from `origin`.

    That is `penalty` at the centre of the box, and its gradient is `steepness` times that of the
    length from `origin`: the squared Euclidean one, or else the sum of absolute values.
    """
    first = node * (len(origin) + 2)
    lowest: float = lower_bounds[first + 1] + penalty
    size = 2 * penalty
    for axis in range(len(origin)):
        gap, half = _centre(boxes, node, axis) - origin[axis], _half(boxes, node, axis)
        gradient = 2 * steepness * gap if squared else math.copysign(steepness, gap)
        lowest -= abs(lower_bounds[first + 2 + axis] + gradient) * half
        size += (2 * abs(gradient) + abs(lower_bounds[first + 2 + axis])) * half
    return _rounded_down(lowest, size, len(origin))
