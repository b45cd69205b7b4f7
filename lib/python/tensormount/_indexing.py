"""Splits a NumPy index into the byte ranges to read, and a second index to apply to the array that was read."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensormount._source import Array

SEPARATE_READ_BYTES = 4096  # The overhead of one more read, expressed as a number of bytes.


@dataclass
class Plan:
    shape: tuple[int, ...]  # The shape of the array that is read.
    offsets: list[int]
    grid: Array
    rest: tuple[Any, ...]


def is_array(item: object) -> bool:
    return isinstance(item, np.ndarray)


def as_index(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    array = np.asarray(item)
    if array.size == 0 and not is_array(item):
        array = array.astype(np.intp)
    if array.dtype.kind not in "biu":
        raise IndexError("only integers, slices, Ellipsis, None, and integer or boolean arrays are valid indices")
    return array if array.ndim or array.dtype == bool else operator.index(array)


def axes_of(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if is_array(item) and item.dtype == bool else 1


def by_axis(key: Any, shape: tuple[int, ...]) -> Iterator[tuple[Any, int | None]]:
    """Yields each item of `key` with the axis that it indexes.

    The axis is None for an item that indexes no single axis, such as None or `...`. A boolean mask is yielded as one
    array of positions for each axis that it covers.
    """
    items = [as_index(item) for item in (key if isinstance(key, tuple) else (key,))]
    unnamed, axis = len(shape) - sum(map(axes_of, items)), 0
    if unnamed < 0:
        raise IndexError(f"too many indices for a tensor with {len(shape)} dimensions")
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis")
    for item in items:
        count = axes_of(item)
        if count and is_array(item) and item.dtype == bool:
            if item.shape != shape[axis : axis + count]:
                raise IndexError(f"a mask of shape {item.shape} does not fit axis {axis} of {shape}")
            yield from zip(item.nonzero(), range(axis, axis + count), strict=True)
        else:
            yield item, axis if count else None
        axis += unnamed if item is ... else count


def as_torch_would(array: Array, rest: tuple[Any, ...]) -> Any:
    """Indexes `array` by PyTorch's rules.

    PyTorch applies integer indices before array indices. NumPy treats the integers as arrays too, which can put the
    result's axes in another order.
    """
    axes = [item for item in rest if item is ... or axes_of(item)]
    selected = array[tuple(item if item is ... or isinstance(item, int) else slice(None) for item in axes)]
    return selected[tuple(item for item in rest if not isinstance(item, int))]


def bounded(item: Any, length: int) -> tuple[range, Any]:
    """Returns a range that covers the positions `item` selects, and an index that selects them from that range."""
    if isinstance(item, slice):
        picked = range(*item.indices(length))
        return (picked, slice(None)) if picked.step > 0 else (picked[::-1], slice(None, None, -1))
    positions = np.asarray(item)
    if positions.size == 0:
        return range(min(length, 1)), item
    for position in (int(positions.min()), int(positions.max())):
        if not -length <= position < length:
            raise IndexError(f"index {position} is out of bounds for an axis of size {length}")
    positions = positions.astype(np.int64) % length
    first = int(positions.min())
    return range(first, int(positions.max()) + 1), positions - first if is_array(item) else 0


def plan(key: Any, shape: tuple[int, ...], itemsize: int) -> Plan:
    strides = [math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape))]
    picks = [range(length) for length in shape]
    rest: list[Any] = []
    arrays = []
    for item, axis in by_axis(key, shape):
        if axis is not None:
            picks[axis], item = bounded(item, shape[axis])
            arrays += [(len(rest), axis)] if is_array(item) else []
        rest.append(item)

    counts = list(map(len, picks))
    steps = [(pick.step if len(pick) > 1 else 1) * stride for pick, stride in zip(picks, strides, strict=True)]
    offsets = np.array([sum(pick.start * stride for pick, stride in zip(picks, strides, strict=True))])
    outer = 0
    # If the first index array selects few of the positions that it spans, read each position separately.
    if arrays and all(counts):
        place, axis = arrays[0]
        distinct, inverse = np.unique(rest[place], return_inverse=True)
        if len(distinct) * SEPARATE_READ_BYTES < (counts[axis] - len(distinct)) * steps[axis]:
            for positions, step in zip([*map(np.arange, counts[:axis]), distinct], steps, strict=False):
                offsets = np.add.outer(offsets, positions * step).ravel()
            counts[axis], rest[place], outer = len(distinct), inverse.reshape(rest[place].shape), axis + 1
    return Plan(tuple(counts), offsets.tolist(), np.array([counts[outer:], steps[outer:]], np.uint64), tuple(rest))
