"""Saves checkpoints with PyTorch's and DeepSpeed's own code, on several processor ranks."""

import os
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor


def launch(ranks, function, folder, arguments=()):
    """Runs function(folder, *arguments) of this file on each rank."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    command = [sys.executable, __file__, function.__name__, *map(str, [Path(folder).absolute(), *arguments])]
    settings = {"WORLD_SIZE": str(ranks), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "DS_ACCELERATOR": "cpu"}
    processes = [
        subprocess.Popen(command, env=os.environ | settings | {"RANK": str(rank), "LOCAL_RANK": str(rank)})
        for rank in range(ranks)
    ]
    try:
        assert [process.wait(timeout=900) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()


def whole_tensors():
    torch.manual_seed(0)
    shapes = {"uneven": (5, 7), "one row": (1, 3), "deep": (4, 6, 3), "large": (300, 200)}
    return {name: torch.randn(shape) for name, shape in shapes.items()} | {"half": torch.randn(6, 5).bfloat16()}


def save_every_way(folder):
    """On one mesh axis, and with four ranks on two as well."""
    from torch.distributed.checkpoint._extension import ZStandard
    from torch.distributed.checkpoint.filesystem import SerializationFormat

    ranks = dist.get_world_size()
    layouts = {"rows": ((ranks,), [Shard(0)]), "columns": ((ranks,), [Shard(1)])}
    if ranks == 4:
        pairs = {"grid": [Shard(0), Shard(1)], "hybrid": [Replicate(), Shard(0)], "twice": [Shard(0), Shard(0)]}
        layouts |= {name: ((2, 2), placements) for name, placements in pairs.items()}
    for name, (shape, placements) in layouts.items():
        mesh = init_device_mesh("cpu", shape)
        state = {key: distribute_tensor(tensor, mesh, placements) for key, tensor in whole_tensors().items()}
        place = folder / name
        dcp.save(state | {"step": 7}, checkpoint_id=place / "dcp")
        dcp.save(state, checkpoint_id=place / "metadata-by-rank", use_collectives=False)
        dcp.save(state, storage_writer=dcp.FileSystemWriter(place / "zstd", _extensions=[ZStandard()]))
        writer = dcp.FileSystemWriter(place / "records", serialization_format=SerializationFormat.SAFETENSORS)
        dcp.save(state | {"step": 7}, storage_writer=writer)
        dcp.save(state, storage_writer=dcp.HuggingFaceStorageWriter(str(place / "shards"), save_distributed=True))
        (place / "by-rank").mkdir(exist_ok=True)
        torch.save(state, place / f"by-rank/model_world_size_{ranks}_rank_{dist.get_rank()}.pt")


def save_with_fsdp1(folder):
    """As verl does. Rank 0 also saves the whole."""
    from torch.distributed.fsdp import FullyShardedDataParallel, StateDictType

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(7, 13), torch.nn.BatchNorm1d(13), torch.nn.Linear(13, 1))
    if dist.get_rank() == 0:
        torch.save(model.state_dict(), folder.with_suffix(".pt"))
    model = FullyShardedDataParallel(model, device_id=torch.device("cpu"))
    with FullyShardedDataParallel.state_dict_type(model, StateDictType.SHARDED_STATE_DICT):
        torch.save(model.state_dict(), folder / f"model_world_size_{dist.get_world_size()}_rank_{dist.get_rank()}.pt")


def save_layers(folder, layers):
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    state = {str(n): distribute_tensor(torch.randn(1024, 1024), mesh, [Shard(0)]) for n in range(int(layers))}
    dcp.save(state, checkpoint_id=folder)


def save_with_fsdp(folder, source):
    """With AdamW's state after a step at a rate of zero, which leaves the weights as they were."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    for module in [*model.model.layers, model]:
        fully_shard(module, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0)
    for parameter in model.parameters():
        parameter.grad = parameter.detach().clone()
    optimizer.step()
    dcp.save(dict(zip(["model", "optim"], get_state_dict(model, optimizer), strict=True)), checkpoint_id=folder)


def load_own_rows(folder, library, source, *endpoints):
    """Rank 0 saves the whole that the parts make."""
    sys.path.append(library)
    import tensormount

    rank, ranks = dist.get_rank(), dist.get_world_size()
    os.environ["AWS_ENDPOINT_URL_S3"] = endpoints[rank]
    mesh, whole = init_device_mesh("cpu", (ranks,)), {}
    for name, tensor in tensormount.open(source).items():
        rows = tensor.torch(slice(rank * len(tensor) // ranks, (rank + 1) * len(tensor) // ranks))
        whole[name] = DTensor.from_local(rows, mesh, [Shard(0)]).full_tensor()
    if rank == 0:
        torch.save(whole, folder / "whole.pt")


class Awkward(torch.nn.Module):
    """With uneven, shared and frozen parameters, and buffers."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = torch.nn.Embedding(7, 5), torch.nn.Linear(5, 7, bias=False)
        self.head.weight = self.embedding.weight
        self.narrow, self.frozen = torch.nn.Linear(5, 3), torch.nn.Linear(3, 5).requires_grad_(False)
        self.register_buffer("count", torch.arange(3))
        self.register_buffer("mean", torch.randn(5).bfloat16())

    def forward(self, tokens):
        return self.head(self.frozen(self.narrow(self.embedding(tokens)))).float().square().mean()


def start_zero(model, optimizer, stage):
    import deepspeed

    sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None  # It would compile one.
    configuration = {
        "train_micro_batch_size_per_gpu": 1,
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": int(stage), "reduce_bucket_size": 1 << 20},
    }
    return deepspeed.initialize(model=model, optimizer=optimizer, config=configuration)[0]


def save_with_zero(folder, stages="123", layers=0):
    """Of that many large layers, or else of the awkward model."""
    for stage in stages:
        torch.manual_seed(0)
        model = Awkward()
        model.extra = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(int(layers))))
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        groups = [{"params": [one for one in trained if one.dim() == dimensions]} for dimensions in (2, 1)]
        engine = start_zero(model, torch.optim.AdamW(groups), stage)
        engine.backward(engine(torch.arange(7)))
        engine.step()
        engine.save_checkpoint(folder / f"stage-{stage}")


def train_with_zero(folder, source, stage):
    """Saves a language model in folder/step-1, once a step has left its F32 masters finer than its BF16 weights."""
    from transformers import AutoModelForCausalLM

    torch.manual_seed(dist.get_rank())
    model = AutoModelForCausalLM.from_pretrained(source).train()
    engine = start_zero(model, torch.optim.AdamW(model.parameters(), lr=1e-4), stage)
    tokens = torch.randint(model.config.vocab_size, (1, 8))
    engine.backward(engine(tokens, labels=tokens).loss)
    engine.step()
    engine.save_checkpoint(folder, "step-1")


if __name__ == "__main__":
    function, folder, *arguments = sys.argv[1:]
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", f"file://{folder}.rendezvous", rank=rank, world_size=ranks)
    globals()[function](Path(folder), *arguments)
    dist.barrier()
    dist.destroy_process_group()
