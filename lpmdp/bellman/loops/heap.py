"""A binary max-heap of (key, item) in two arrays. Each function returns the new size."""

from typing import Any

from lpmdp.arithmetic.arrays import Array
from lpmdp.jit import inlined


@inlined
def push(keys: Array, items: Array, size: int, key: Any, item: int) -> int:
    """Add an item."""
    hole = size
    while hole > 0 and keys[(hole - 1) >> 1] < key:
        parent = (hole - 1) >> 1
        keys[hole], items[hole] = keys[parent], items[parent]
        hole = parent
    keys[hole], items[hole] = key, item
    return size + 1


@inlined
def pop(keys: Array, items: Array, size: int) -> int:
    """Remove the item at position 0, which has the largest key."""
    size -= 1
    key, item = keys[size], items[size]
    hole, child = 0, 1
    while child < size:
        if child + 1 < size and keys[child + 1] > keys[child]:
            child += 1
        if keys[child] <= key:
            break
        keys[hole], items[hole] = keys[child], items[child]
        hole, child = child, 2 * child + 1
    keys[hole], items[hole] = key, item
    return size
