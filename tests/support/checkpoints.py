"""Distributed checkpoints, written without PyTorch."""

import io
import itertools
import json
import zipfile
from pathlib import Path

import numpy as np
import zstandard
from support.models import write_safetensors
from support.writers import call, pickled, torch_tensor

DCP = "torch.distributed.checkpoint.metadata."
TYPES = {"f4": ("float32", "FloatStorage"), "f2": ("float16", "HalfStorage"), "i8": ("int64", "LongStorage")}


def named(name):
    return b"c%s\n%s\n" % tuple(name.encode().rsplit(b".", 1))


def instance(name, state):
    return named(name) + b")\x81" + pickled(state) + b"b"


def size(numbers):
    return call("torch.Size", tuple(map(int, numbers)))


class Saver:
    """torch.save, for a tree whose arrays have been through `tensor`."""

    def __init__(self):
        self.storages = {}

    def tensor(self, array):
        """It keeps a transposed array so."""
        key = str(len(self.storages))
        array = array if array.flags.f_contiguous else array.copy()
        self.storages[key] = array.tobytes("A")
        strides = [stride // array.itemsize for stride in array.strides]
        return torch_tensor(key, array.shape, strides, storage=TYPES[array.dtype.str[1:]][1])

    def saved(self, tree):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo("archive/data.pkl"), b"\x80\x02" + pickled(tree) + b".")
            for key, data in self.storages.items():
                archive.writestr(zipfile.ZipInfo(f"archive/data/{key}"), data)
        return file.getvalue()


def cut(array, counts):
    """(start, part) for each of a grid of boxes, cut as torch.chunk does: the last are short or empty."""
    counts = [*counts, *[1] * array.ndim][: array.ndim]
    edges = [[min(side, -(-side // n) * i) for i in range(n + 1)] for side, n in zip(array.shape, counts, strict=True)]
    for box in itertools.product(*map(itertools.pairwise, edges)):
        yield tuple(first for first, _ in box), array[(*(slice(*side) for side in box), ...)]


def dcp_metadata(shapes, records):
    """`shapes` are {name: (type, shape), or None for a value}; `records` (name, start, sizes, {where it is})."""
    items, chunks = {}, {name: [] for name in shapes}
    for name, start, sizes, _ in records:
        chunks[name].append(instance(DCP + "ChunkStorageMetadata", {"offsets": size(start), "sizes": size(sizes)}))
    for name, description in shapes.items():
        items[name] = named(DCP + "BytesStorageMetadata") + b")\x81"
        if description:
            properties = instance(DCP + "TensorProperties", (named(f"torch.{description[0]}"), None, False))
            state = {"properties": properties, "size": size(description[1]), "chunks": chunks[name]}
            items[name] = instance(DCP + "TensorStorageMetadata", state)
    storage = {
        instance(DCP + "MetadataIndex", {"fqn": name} | ({"offset": size(start)} if shapes[name] else {})): instance(
            "torch.distributed.checkpoint.filesystem._StorageInfo", where
        )
        for name, start, _, where in records
    }
    return b"\x80\x02" + instance(DCP + "Metadata", {"state_dict_metadata": items, "storage_data": storage}) + b"."


def write_dcp(folder, state, counts=(2,), zstd=False, by_rank=False, edit=None):
    """Rank r has box r of each array. `edit` may change the list of records."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    shapes, records, files = {}, [], {}
    for name, value in state.items():
        is_array = isinstance(value, np.ndarray)
        shapes[name] = (TYPES[value.dtype.str[1:]][0], value.shape) if is_array else None
        for rank, (start, part) in enumerate(cut(value, counts) if is_array else [((), value)]):
            saver = Saver()
            data = saver.saved(saver.tensor(part) if is_array else part)
            data = zstandard.compress(data) if zstd else data
            file = files.setdefault(path := f"__{rank}_0.distcp", bytearray())
            where = {"relative_path": path, "offset": len(file), "length": len(data)}
            where |= {"transform_descriptors": ["stream.zstd/1"]} if zstd else {}
            records.append([name, start, part.shape if is_array else (), where])
            file += data
    if edit:
        edit(records)
    for rank, (path, data) in enumerate(files.items()):
        (folder / path).write_bytes(data)
        if by_rank:
            own = [record for record in records if record[3]["relative_path"] == path]
            (folder / f"__{rank}.metadata").write_bytes(dcp_metadata({one[0]: shapes[one[0]] for one in own}, own))
    if not by_rank:
        (folder / ".metadata").write_bytes(dcp_metadata(shapes, records))
    return folder


def write_dcp_safetensors(folder, arrays, counts=(2,)):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    boxes = {name: list(cut(array, counts)) for name, array in arrays.items()}
    for rank in range(max(map(len, boxes.values()))):
        own = {name: parts[rank] for name, parts in boxes.items() if rank < len(parts)}
        info = json.dumps({name: {"saved_offsets": start} for name, (start, _) in own.items()})
        path = folder / f"shard-{rank + 1:05}-model-00001-of-00001.safetensors"
        write_safetensors(path, {name: part for name, (_, part) in own.items()}, {"DCP_SHARDING_INFO": info})
    return folder


def placement(kind, **state):
    return instance(f"torch.distributed.tensor.placement_types.{kind}", state)


def write_by_rank(folder, arrays, mesh=(2,), placements=None, kind="model"):
    """The mesh's axis n cuts dimension n. An array with too few dimensions is a plain tensor on every rank."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    placements = placements or [placement("Shard", dim=axis) for axis in range(len(mesh))]
    for rank, coordinate in enumerate(np.ndindex(*mesh)):
        saver, tree = Saver(), {}
        for name, array in arrays.items():
            if array.ndim < len(mesh):
                tree[name] = saver.tensor(array)
                continue
            own_mesh = instance("torch.distributed.device_mesh.DeviceMesh", {"_coordinate_on_dim": coordinate})
            spec = instance("torch.distributed.tensor.DTensorSpec", {"mesh": own_mesh, "placements": placements})
            attributes = {"_local_tensor": saver.tensor(list(cut(array, mesh))[rank][1]), "_spec": spec}
            own_class = named("torch.distributed.tensor.DTensor")
            rebuild, arguments = named("torch._utils._rebuild_wrapper_subclass"), (own_class, None, size(array.shape))
            tree[name] = call("torch._tensor._rebuild_from_type_v2", rebuild, own_class, arguments, (None, attributes))
        (folder / f"{kind}_world_size_{np.prod(mesh)}_rank_{rank}.pt").write_bytes(saver.saved(tree))
    return folder


def write_sharded_tensors(folder, array, boxes_by_rank, name="w"):
    """Each rank has a list of boxes of the tensor, as tuples of slices."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for rank, boxes in enumerate(boxes_by_rank):
        saver, shards = Saver(), []
        for box in boxes:
            place = {"shard_offsets": [cut.start for cut in box], "shard_sizes": [cut.stop - cut.start for cut in box]}
            state = {"tensor": saver.tensor(array[box].copy()), "metadata": instance("torch.ShardMetadata", place)}
            shards.append(instance("torch.Shard", state))
        whole = instance("torch.ShardedTensorMetadata", {"size": size(array.shape)})
        own_class = named("torch.distributed._shard.sharded_tensor.api.ShardedTensor")
        tensor = call("torch._tensor._rebuild_from_type_v2", None, own_class, (), (shards, whole))
        Path(folder, f"model_world_size_{len(boxes_by_rank)}_rank_{rank}.pt").write_bytes(saver.saved({name: tensor}))
    return folder


def padded_pieces(flat, count, multiple=1):
    return np.split(np.pad(flat.ravel(), (0, -flat.size % (count * multiple))), count)


def write_zero(folder, groups, stage, ranks=2, frozen=None, buffers=None, shared=None, steps=7, **more):
    """`groups` are dicts of F32 arrays. Returns the step's folder, inside `folder`."""
    step = Path(folder, "global_step7")
    step.mkdir(parents=True)
    (step.parent / "latest").write_text(step.name)
    frozen, buffers, shared = frozen or {}, buffers or {}, shared or {}
    trained = {name: array for group in groups for name, array in group.items()}
    for rank in range(ranks):
        saver = Saver()
        if stage == 3:
            flats = [np.concatenate([padded_pieces(a, ranks)[rank] for a in group.values()]) for group in groups]
        else:
            flats = [padded_pieces(np.concatenate([*map(np.ravel, g.values())]), ranks, 2)[rank] for g in groups]
        key = "fp32_flat_groups" if stage == 3 else "single_partition_of_fp32_groups"
        state = {"zero_stage": stage, "partition_count": ranks, key: [saver.tensor(flat) for flat in flats]}
        state |= {"param_groups": [{"lr": 0.5}], "exp_avg": saver.tensor(np.full(64, 7.25, "f4"))}
        inner = {"state": {0: {"step": saver.tensor(np.array(steps, "f4"))}}}
        state["optimizer_state_dict" if stage == 3 else "base_optimizer_state"] = inner
        path = step / f"bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt"
        path.write_bytes(saver.saved({"optimizer_state_dict": state}))

        saver = Saver()
        whole = trained | frozen | {alias: trained[name] for alias, name in shared.items()}
        module = {name: np.zeros(0, "f2") if stage == 3 else array.astype("f2") for name, array in whole.items()}
        fragments = {name: padded_pieces(array, ranks)[rank] if stage == 3 else array for name, array in frozen.items()}
        tree = {
            "module": {name: saver.tensor(array) for name, array in (module | buffers).items()},
            "buffer_names": list(buffers),
            "param_shapes": [{name: size(array.shape) for name, array in group.items()} for group in groups],
            "shared_params": shared,
            "global_steps": 7,
            **more,
        }
        if stage > 1:
            tree["frozen_param_shapes"] = {name: size(array.shape) for name, array in frozen.items()}
            tree["frozen_param_fragments"] = {name: saver.tensor(array) for name, array in fragments.items()}
        prefix = f"zero_pp_rank_{rank}_" if stage == 3 else ""
        (step / f"{prefix}mp_rank_00_model_states.pt").write_bytes(saver.saved(tree))
    return step
