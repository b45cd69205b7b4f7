"""Ways to damage a pack that need no knowledge of its layout."""

import os
from pathlib import Path

SECTOR, MIB = 4096, 1 << 20


def zero(path, offset, size):
    """A negative offset counts from the end. The file keeps its size."""
    length = os.path.getsize(path)
    offset %= length
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(bytes(min(size, length - offset)))


def shards_of(pack):
    pack = Path(pack)
    return sorted(pack.parent.glob(f"{pack.name}*"))


def snapshot(pack):
    return {shard: shard.read_bytes() for shard in shards_of(pack)}


def put_back(shards):
    for shard, data in shards.items():
        shard.write_bytes(data)


SHARD_LOSSES = {
    "missing": os.unlink,
    "empty": lambda shard: os.truncate(shard, 0),
    "cut": lambda shard: os.truncate(shard, os.path.getsize(shard) // 2),
    "zeroed": lambda shard: zero(shard, 0, os.path.getsize(shard)),
}
