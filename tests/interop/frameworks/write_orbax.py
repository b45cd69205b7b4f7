"""Saves checkpoints with Orbax from eight devices, and beside each what Orbax restores from it."""

import pickle
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_num_cpu_devices", 8)
MESH = Mesh(np.array(jax.devices()).reshape(4, 2), ("data", "model"))
RANDOM = np.random.default_rng(0)


def sharded(shape, *axes, dtype="float32"):
    return jax.device_put(RANDOM.normal(size=shape).astype(dtype), NamedSharding(MESH, PartitionSpec(*axes)))


def state():
    types = "bool int8 uint16 int64 float16 float64 complex64 float8_e4m3fn float8_e5m2 int4 int2"
    return {
        "params": {
            "rows": sharded((64, 48), "data"),
            "columns": sharded((1024, 1024), None, "model", dtype=ml_dtypes.bfloat16),
            "both": sharded((3, 16, 10), None, "data", "model"),
            "flattened": sharded((64,), ("data", "model")),
            "replicated": sharded((24, 5)),
            "with/slash": sharded((7,)),
        },
        "moments": [sharded((16, 8), "model", "data") * 0, sharded(())],
        "types": {name: np.array([-2, 1, 0]).astype(name) for name in types.split()},
        "step": 7,
        "rate": 0.5,
        "name": "first",
        "unset": None,
    }


def expect(source, tree):
    arrays = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        if not isinstance(leaf, str):
            array = np.asarray(leaf)
            array = array.astype("int8") if array.dtype.name in ("int4", "int2") else array
            arrays[jax.tree_util.keystr(path, simple=True, separator="/")] = (
                array.dtype.name,
                list(array.shape),
                array.tobytes(),
            )
    Path(f"{source}.expected").write_bytes(pickle.dumps(arrays))


def save(name, chunk_bytes=None, **options):
    tree, path = state(), Path(name).absolute()
    checkpointer = ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**options))
    arguments = jax.tree.map(lambda leaf: ocp.SaveArgs(chunk_byte_size=chunk_bytes), tree) if chunk_bytes else None
    checkpointer.save(path, ocp.args.PyTreeSave(tree, save_args=arguments))
    expect(name, checkpointer.restore(path))


def deep_tree():
    """Orbax's nodes hold 100 MB, so a database has several levels only if it is huge, or is copied like this."""
    save("deep")
    Path("deep").rename("shallow")
    source = tensorstore.KvStore.open({"driver": "ocdbt", "base": f"file://{Path.cwd()}/shallow/"}).result()
    config = {"max_decoded_node_bytes": 400, "max_inline_value_bytes": 20}
    copy = tensorstore.KvStore.open(
        {"driver": "ocdbt", "base": f"file://{Path.cwd()}/deep/", "config": config}
    ).result()
    for key in source.list().result():
        copy[key] = source[key]
    assert tensorstore.ocdbt.dump(copy.base).result()["versions"][-1]["root_height"] > 1
    for name in ["_METADATA", "_strings.json"]:
        Path("shallow", name).rename(Path("deep", name))


def managers():
    with ocp.CheckpointManager(Path("run").absolute()) as manager:
        for step in (9, 10):
            manager.save(step, args=ocp.args.StandardSave(state()["params"]))
        manager.wait_until_finished()
        expect("run", manager.restore(manager.latest_step()))
    with ocp.CheckpointManager(Path("items").absolute()) as manager:
        trees = {name: ocp.args.StandardSave(state()["params"]) for name in ("params", "opt_state")}
        manager.save(1, args=ocp.args.Composite(**trees, settings=ocp.args.JsonSave({"rate": 0.5})))
        manager.wait_until_finished()
        expect("items", manager.restore(1)["params"])
    ocp.v1.save(Path("v1").absolute(), state())
    expect("v1", ocp.v1.load(Path("v1").absolute()))


if __name__ == "__main__":
    for version in (2, 3):
        save(f"ocdbt-{version}", use_zarr3=version == 3)
        save(f"folders-{version}", use_zarr3=version == 3, use_ocdbt=False)
        save(f"uncompressed-{version}", use_zarr3=version == 3, use_compression=False)
        save(f"small-chunks-{version}", 4096, use_zarr3=version == 3)
    deep_tree()
    managers()
