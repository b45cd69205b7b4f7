import hashlib
from collections import Counter

import pytest
import tensormount
from support.corpus import SAMPLES, for_each


@pytest.mark.filterwarnings("ignore::tensormount.ModelWarning")
@for_each(SAMPLES)
def test_python_gives_what_a_mount_does(mount, sample):
    def row(dtype, shape, data):
        return dtype, tuple(shape), hashlib.sha256(data).hexdigest()

    tree, tensors = mount(sample), tensormount.open(sample).values()
    mounted = [row(one["dtype"], one["shape"], (tree / one["path"]).read_bytes()) for one in tree.index()["tensors"]]
    assert Counter(row(one.stored_type, one.shape, one.tobytes()) for one in tensors) == Counter(mounted)
    assert all(
        one.numpy().tobytes() == one.tobytes() for one in tensors if one.dtype != "f4" or one.stored_type == "F32"
    )
