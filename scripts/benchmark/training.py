"""A short real training run, for checkpoints that differ as a user's do."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    set_seed,
)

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


def run_trainer(model: Any, tokenizer: Any, examples: list[Any], folder: Path, steps: int, save_steps: int) -> None:
    """With Trainer's defaults, so each checkpoint also has the optimiser's state."""
    arguments = TrainingArguments(str(folder), max_steps=steps, save_steps=save_steps, use_cpu=True, disable_tqdm=True)
    with redirect_stdout(sys.stderr):
        Trainer(model, arguments, train_dataset=examples, processing_class=tokenizer).train()


def train_classifier(source: Path, dtype: str, folder: Path) -> None:
    """It learns which topic a line is from. Most rows of its embedding get no gradient, so they never change."""
    set_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(source, num_labels=len(topics), dtype=dtype)
    tokenizer = AutoTokenizer.from_pretrained(source)
    examples = [
        {**tokenizer(line, truncation=True, max_length=32), "labels": topic}
        for topic, text in enumerate(topics.values())
        for line in text.splitlines()
        if len(line) > 60
    ]
    run_trainer(model, tokenizer, examples, folder, steps=100, save_steps=5)


def train_language_model(source: Path, folder: Path) -> None:
    """A hard case for compression: every F32 weight and optimiser value changes at every step."""
    set_seed(0)
    model, tokenizer = AutoModelForCausalLM.from_pretrained(source), AutoTokenizer.from_pretrained(source)
    tokenizer.pad_token = tokenizer.eos_token
    tokens = tokenizer("\n".join(topics.values())[:50_000], return_tensors="pt", verbose=False).input_ids[0]
    examples = [{"input_ids": line, "labels": line} for line in map(torch.Tensor.tolist, tokens.split(32)[:-1])]
    run_trainer(model, tokenizer, examples, folder, steps=30, save_steps=10)
