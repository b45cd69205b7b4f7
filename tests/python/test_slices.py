"""NumPy is the oracle, for what an index gives and for whether it is one."""

import numpy as np
import pytest
import tensormount
from support.models import write_safetensors
from support.packs import pack_model

pytestmark = pytest.mark.filterwarnings("ignore:Out of bound index")


def random_item(random, length):
    def position():
        return int(random.integers(-length - 1, length + 1))

    def bound():
        return random.choice([None, position(), 2 * position()])

    choices = [
        position,
        lambda: slice(None),
        lambda: slice(bound(), bound()),
        lambda: slice(bound(), bound(), random.choice([1, 2, 3, -1, -2, length // 2 + 1, 1 << 62])),
        lambda: [position() for _ in range(random.integers(4))],
        lambda: np.array([[position()], [position()]], random.choice(["i4", "i8"])),
        lambda: random.random(length) < random.choice([0.01, 0.5]),
        lambda: random.choice([None, ..., True, False]),
    ]
    return choices[random.integers(len(choices))]()


def random_key(random, shape):
    if random.random() < 0.03:
        return random.random(shape[:2]) < 0.3
    key = tuple(random_item(random, length) for length in (*shape, 1)[: random.integers(len(shape) + 2)])
    return key[0] if len(key) == 1 else key


def outcome(array, key):
    try:
        result = array[key]
    except IndexError:
        return IndexError
    return type(result), result.dtype, result.shape, result.tobytes()


def has_array(key):
    return any(isinstance(item, list | np.ndarray) for item in (key if isinstance(key, tuple) else [key]))


def compare(source, arrays, random, count):
    model, valid = tensormount.open(source), 0
    for name, array in arrays.items():
        for _ in range(count):
            key = random_key(random, array.shape)
            found, expected = outcome(model[name], key), outcome(array, key)
            if found is IndexError and expected is not IndexError and expected[-1] == b"" and has_array(key):
                continue  # NumPy overlooks an array's positions out of bounds when the result is empty.
            assert found == expected, (array.shape, key)
            valid += expected is not IndexError
    assert valid > count * len(arrays) / 3


@pytest.mark.parametrize("seed", range(4))
def test_any_index_of_a_small_tensor(seed):
    random = np.random.default_rng(seed)
    shapes = [random.choice([0, 1, 2, 3, 5, 5, 8, 8], random.integers(5)) for _ in range(40)]
    types = ["u1", "f2", "i4", "c8"]
    arrays = {str(n): np.asarray(random.random(shape) * 250).astype(types[n % 4]) for n, shape in enumerate(shapes)}
    compare(write_safetensors("m", arrays), arrays, random, 50)


def test_any_index_across_the_chunks_of_a_pack():
    random = np.random.default_rng(7)
    arrays = {
        str(shape): random.random(shape, "f4") for shape in [(900_001,), (1300, 701), (3, 400_000), (40, 50, 601)]
    }
    compare(pack_model("m", arrays), arrays, random, 100)


def test_iteration_gives_rows():
    array = np.arange(12.0).reshape(4, 3)
    assert np.array_equal(list(tensormount.open(write_safetensors("m", {"a": array}))["a"]), array)
