"""A short real training run, for checkpoints that differ as a user's do."""

from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

RATE, BATCH, LENGTH = 2e-5, 2, 128


def train(source: Path, folder: Path, saved_steps: list[int]) -> None:
    """Trains in F32 with AdamW, and saves those steps as BF16 in folder/step-N."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(source).float().train()
    prose = "\n".join(topics.values())[: 8 * BATCH * LENGTH * max(saved_steps)]  # Python's own manual.
    tokens = AutoTokenizer.from_pretrained(source)(prose, return_tensors="pt", verbose=False).input_ids[0]
    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE)
    for step, batch in enumerate(tokens.split(BATCH * LENGTH)[: max(saved_steps)], 1):
        model(batch.view(BATCH, LENGTH), labels=batch.view(BATCH, LENGTH)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step in saved_steps:
            weights = {name: weight.detach().bfloat16() for name, weight in model.named_parameters()}
            model.save_pretrained(folder / f"step-{step}", state_dict=weights)
