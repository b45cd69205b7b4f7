"""Saves models with TensorFlow, Keras, Flax and a recent onnx, and beside each what its own library reads from it."""

import copy
import ctypes
import pickle
import shutil
import zipfile
from pathlib import Path

import flax.serialization
import h5py
import jax.numpy as jnp
import keras
import ml_dtypes
import numpy as np
import onnx
import tensorflow as tf
from support.tables import masked_crc, table_around
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

RANDOM = np.random.default_rng(0)
GRID = RANDOM.uniform(0, 99, (70, 3, 5))


def expect(name, arrays):
    found = {key: (one.dtype.name, list(one.shape), one.tobytes()) for key, one in arrays.items()}
    assert found
    Path(f"{name}.expected").write_bytes(pickle.dumps(found))


def checkpoint_arrays(prefix):
    types = tf.train.load_checkpoint(prefix).get_variable_to_dtype_map()
    names = [name for name in types if types[name] != tf.string]
    values = tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), dtypes=[types[name] for name in names]
    )
    return dict(zip(names, map(np.asarray, values), strict=True))


def checkpoints():
    kinds = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex64"
    variables = {kind: tf.Variable(GRID.astype(tf.as_dtype(kind).as_numpy_dtype)) for kind in kinds.split()}
    state = tf.train.Checkpoint(**variables, scalar=tf.Variable(3), empty=tf.Variable(np.ones((0, 2))))
    manager = tf.train.CheckpointManager(state, "steps", 2)
    manager.save()
    state.scalar.assign(4)
    expect("steps", checkpoint_arrays(manager.save()))
    policy = tf.train.experimental.MaxShardSizePolicy(1000)
    state = tf.train.Checkpoint(a=variables["float32"], b=variables["int64"])  # It cannot join slices of every type.
    state.write("sliced/c", tf.train.CheckpointOptions(experimental_sharding_callback=policy))
    expect("sliced", checkpoint_arrays("sliced/c"))
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        v1.get_variable("wide", (30_000, 2), partitioner=v1.fixed_size_partitioner(7))
        session.run(v1.global_variables_initializer())
        prefix = v1.train.Saver().save(session, "v1/model.ckpt", 100)
    expect("v1", checkpoint_arrays(prefix))


class Layer(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(RANDOM.normal(size=(40, 64)).astype("f4"))
        self.fixed = RANDOM.normal(size=(64, 32)).astype("f4")

    @tf.function(input_signature=[tf.TensorSpec((1, 40))])
    def __call__(self, x):
        return tf.nn.relu(x @ self.kernel) @ self.fixed + tf.constant(0.5, shape=(1, 32))


def graphs():
    layer = Layer()
    tf.saved_model.save(layer, "saved")
    expect("saved", checkpoint_arrays("saved/variables/variables") | {"*fixed": layer.fixed})
    function = layer.__call__.get_concrete_function()
    graph = convert_variables_to_constants_v2(function).graph.as_graph_def()
    Path("frozen.pb").write_bytes(graph.SerializeToString())
    expect("frozen.pb", {n.name: tf.make_ndarray(n.attr["value"].tensor) for n in graph.node if n.op == "Const"})

    for name in ["float.tflite", "int8.tflite", "outside.tflite"]:
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function], layer)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if name == "int8.tflite" else []
        converter._experimental_use_buffer_offset = name == "outside.tflite"
        Path(name).write_bytes(converter.convert())
        interpreter = tf.lite.Interpreter(name)
        arrays = {}
        for one in interpreter.get_tensor_details():
            try:
                arrays[one["name"]] = interpreter.get_tensor(one["index"])
            except ValueError:  # An activation, which has no memory yet.
                continue
            if (quantisation := one["quantization_parameters"])["scales"].size:
                arrays[one["name"] + ".q_scale"] = quantisation["scales"]
                arrays[one["name"] + ".q_zero_point"] = quantisation["zero_points"].astype("i8")
        expect(name, arrays)


def older_savers():
    """What TensorFlow still reads but no longer writes, made from what it does write."""
    shutil.copytree("saved", "no-version")
    model = saved_model_pb2.SavedModel.FromString(Path("saved/saved_model.pb").read_bytes())
    model.ClearField("saved_model_schema_version")
    Path("no-version/saved_model.pb").write_bytes(model.SerializeToString())
    expect("no-version", {"kernel/.ATTRIBUTES/VARIABLE_VALUE": tf.saved_model.load("no-version").kernel.numpy()})

    shutil.copytree("v1", "snappy")
    compress_index(Path("snappy/model.ckpt-100.index"))
    expect("snappy", checkpoint_arrays("snappy/model.ckpt-100"))
    state = tf.compat.v1.train.generate_checkpoint_state_proto("", "C:\\Users\\é\\model.ckpt-100")
    Path("snappy/checkpoint").write_text(str(state))


def compress_index(path):
    """Compresses its one block of entries with libsnappy."""
    table = path.read_bytes()
    # The footer starts with the offset of the empty block that follows the entries. It is a varint of two bytes.
    assert table[-48] >= 128 > table[-47]
    plain = table[: table[-48] - 128 + 128 * table[-47] - 5]
    stored, size = ctypes.create_string_buffer(2 * len(plain)), ctypes.c_size_t(2 * len(plain))
    status = ctypes.CDLL("libsnappy.so.1").snappy_compress(
        plain, ctypes.c_size_t(len(plain)), stored, ctypes.byref(size)
    )
    assert status == 0 and size.value < len(plain)
    block = stored.raw[: size.value] + b"\1"
    path.write_bytes(table_around(block + masked_crc(block)))


def sparse_graphs():
    """Weights with zeros at random, and in blocks of each size that the converter looks for."""
    masks = [RANDOM.random((320, 320 // block)).repeat(block, 1).T < 0.1 for block in (1, 4, 16)]
    kernels = [np.where(mask, RANDOM.normal(size=mask.shape), 0).astype("f4") for mask in masks]

    @tf.function(input_signature=[tf.TensorSpec((1, 320))])
    def apply(x):
        for kernel in kernels:
            x = tf.nn.relu(x @ kernel)
        return tf.nn.conv2d(tf.reshape(x, (1, 1, 1, 320)), kernels[0][None, None, :, :40], 1, "SAME")

    for name, optimizations in [("sparse.tflite", []), ("sparse-int8.tflite", [tf.lite.Optimize.DEFAULT])]:
        converter = tf.lite.TFLiteConverter.from_concrete_functions([apply.get_concrete_function()], apply)
        converter.optimizations = [tf.lite.Optimize.EXPERIMENTAL_SPARSITY, *optimizations]
        Path(name).write_bytes(converter.convert())
        expect(name, densified(name))


def densified(name):
    arrays = applied_to_each(name, schema.BuiltinOperator.DENSIFY, lambda tensor: tensor.sparsity)
    assert len(arrays) >= 3
    return arrays


def applied_to_each(name, builtin, is_input, output_type=None):
    """Has the interpreter run a graph that only applies one operator to some constants of the file."""
    model = flatbuffer_utils.read_model(name)
    graph = model.subgraphs[0]
    inputs = [i for i, one in enumerate(graph.tensors) if model.buffers[one.buffer].data is not None and is_input(one)]
    model.signatureDefs, model.operatorCodes = [], [schema.OperatorCodeT()]
    model.operatorCodes[0].builtinCode = model.operatorCodes[0].deprecatedBuiltinCode = builtin
    graph.inputs, graph.outputs, graph.operators = [], [], []
    for index in inputs:
        operator, output = schema.OperatorT(), copy.copy(graph.tensors[index])
        output.sparsity, output.buffer = None, 0
        if output_type is not None:
            output.type, output.quantization = output_type, None
        operator.inputs, operator.outputs = [index], [len(graph.tensors)]
        graph.operators.append(operator)
        graph.outputs += operator.outputs
        graph.tensors.append(output)
    interpreter = tf.lite.Interpreter(
        model_content=bytes(flatbuffer_utils.convert_object_to_bytearray(model)),
        experimental_op_resolver_type=tf.lite.experimental.OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    interpreter.invoke()
    return {graph.tensors[index].name.decode(): interpreter.get_tensor(index) for index in graph.outputs}


def quantised_tflite():
    """Filters with scales along their first axis and their last, and an addend with a zero point."""
    shapes = [(3, 3, 4, 6), (3, 3, 6, 1), (5, 5, 6)]
    filters, depthwise, addend = (RANDOM.normal(1, size=shape).astype("f4") for shape in shapes)

    @tf.function(input_signature=[tf.TensorSpec((1, 5, 5, 4))])
    def network(x):
        return tf.nn.depthwise_conv2d(tf.nn.conv2d(x, filters, 1, "SAME"), depthwise, [1] * 4, "SAME") + addend

    converter = tf.lite.TFLiteConverter.from_concrete_functions([network.get_concrete_function()], network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[RANDOM.normal(size=(1, 5, 5, 4)).astype("f4")]]
    Path("8-bit.tflite").write_bytes(converter.convert())

    # The converter narrows only what was trained for that, so these take the same bytes for narrower codes.
    for bits, kind in [(4, schema.TensorType.INT4), (2, schema.TensorType.INT2)]:
        model = flatbuffer_utils.read_model("8-bit.tflite")
        for tensor in model.subgraphs[0].tensors:
            buffer = model.buffers[tensor.buffer]
            if tensor.type == schema.TensorType.INT8 and buffer.data is not None:
                tensor.type, buffer.data = kind, buffer.data[: -(-len(buffer.data) * bits // 8)]
        flatbuffer_utils.write_model(model, f"{bits}-bit.tflite")

    def is_weight(tensor):  # DEQUANTIZE does not take the 32-bit biases.
        return tensor.type != schema.TensorType.INT32

    for name in ["8-bit.tflite", "4-bit.tflite", "2-bit.tflite"]:
        weights = applied_to_each(name, schema.BuiltinOperator.DEQUANTIZE, is_weight, schema.TensorType.FLOAT32)
        assert len(weights) == len(shapes)
        expect(name, weights)


def datasets(*files):
    arrays = {}

    def add(path, item):
        if isinstance(item, h5py.Dataset):
            arrays[path] = np.asarray(item[()])
            if item.attrs.get("dtype") == "bfloat16":
                arrays[path] = arrays[path].view(ml_dtypes.bfloat16)

    for file in files:
        with h5py.File(file) as opened:
            opened.visititems(add)
    return arrays


def keras_models():
    layers = [keras.layers.Dense(9, dtype="bfloat16" if number == 3 else None) for number in range(40)]
    model = keras.Sequential([keras.Input((7,)), keras.layers.BatchNormalization(), *layers])
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_variables)
    model.save("model.keras")
    with zipfile.ZipFile("model.keras") as archive:
        expect("model.keras", datasets(archive.open("model.weights.h5")))
    model.save("unzipped", zipped=False)
    expect("unzipped", datasets("unzipped/model.weights.h5"))
    model.save_weights("model.weights.h5")
    expect("model.weights.h5", datasets("model.weights.h5"))
    Path("sharded").mkdir()
    model.save_weights("sharded/m.weights.json", max_shard_size=1e-5)
    expect("sharded", datasets(*(shards := list(Path("sharded").glob("*.h5")))))
    assert len(shards) > 1
    keras.Sequential([keras.Input((7,)), keras.layers.Dense(3)]).save("legacy.h5")
    expect("legacy.h5", datasets("legacy.h5"))


def flax_states():
    flax.serialization.MAX_CHUNK_SIZE = 300
    state = {"params": {"big": GRID, "half": jnp.ones((2, 3), jnp.bfloat16)}, "list": [np.int32(7), np.ones(0, bool)]}
    Path("flax.msgpack").write_bytes(flax.serialization.to_bytes(state | {"step": 3}))
    restored = flax.serialization.msgpack_restore(Path("flax.msgpack").read_bytes())
    flat = flax.traverse_util.flatten_dict(restored, sep="/")
    expect("flax.msgpack", {name: np.asarray(one) for name, one in flat.items() if name != "step"})
    Path("jax.pkl").write_bytes(pickle.dumps(state["params"]))
    expect("jax.pkl", {name: np.asarray(one) for name, one in pickle.loads(Path("jax.pkl").read_bytes()).items()})


def every_onnx_type():
    """Each twice, as raw bytes and as numbers. Both must be served as the raw bytes."""
    tensors, expected = [], {}
    for name, code in onnx.TensorProto.DataType.items():
        if name in ("UNDEFINED", "STRING"):
            continue
        array = (np.arange(7) % 2 + (name == "FLOAT8E8M0")).astype(onnx.helper.tensor_dtype_to_np_dtype(code))
        raw = onnx.numpy_helper.from_array(array, name)
        tensors += [raw, onnx.helper.make_tensor(f"{name} listed", code, [7], array)]
        expected |= {one.name: (None, [7], raw.raw_data) for one in tensors[-2:]}
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], tensors)), "types.onnx")
    Path("types.onnx.expected").write_bytes(pickle.dumps(expected))


if __name__ == "__main__":
    for write in [
        checkpoints,
        graphs,
        older_savers,
        sparse_graphs,
        quantised_tflite,
        keras_models,
        flax_states,
        every_onnx_type,
    ]:
        write()
