import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
from support import quantised
from support.adapters import A, B, W, pair, whole, write_adapter, write_model
from support.models import served, write_safetensors
from support.readers import check_read
from support.tool import cat, flip_bit, refusal, run, tensors_of

PAIR = pair("m")


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("is_dora", [False, True])
def test_any_range_is_that_range_of_the_definition(mount, is_dora, is_transposed):
    base, a, b, lengths = whole(701, 500), whole(3, 500), whole(701, 3), whole(701)
    merged = base + 2 * b @ a
    if is_dora:
        merged *= (lengths / np.linalg.norm(merged.astype("f8"), axis=1).astype("f4"))[:, None]
    tensors = {"m.lora_A.weight": a, "m.lora_B.weight": b, "m.lora_magnitude_vector": lengths if is_dora else None}
    write_adapter("a", tensors, use_dora=is_dora, fan_in_fan_out=is_transposed)
    write_safetensors("m", {"m.weight": base.T if is_transposed else base})
    path, generator = mount("m", "lora=a,memory=1M,cache=off") / "tensors/m.weight", random.Random(0)
    expected = (merged.T if is_transposed else merged).tobytes()
    for _ in range(20):
        check_read(path, expected, generator.randrange(len(expected)), int(2 ** generator.uniform(0, 19)))
    check_read(path, expected)


def test_over_a_dequantised_base_and_from_a_pack():
    tensors, settings, weight = quantised.gptq(8, 96)
    quantised.write_quantised("q", tensors, settings)
    run("pack", write_adapter("a", PAIR | {"m.lora_A.weight": whole(3, 96)}), "a.tmpack")
    assert "dequantize first" in refusal("ls", "q", "-o", "lora=a,dequantize", status=2)
    merged = weight + 2 * B @ whole(3, 96) + 2 * B @ whole(3, 96)
    assert tensors_of("q", "-o", "dequantize=f32,lora=a,lora=a.tmpack") == served({"m.weight": merged})


def test_the_cache_never_serves_another_adapter_or_scale():
    write_safetensors("m", {"m.weight": W})
    for folder, alpha, b in [("a", 6, B), ("a", 3, B), ("b", 3, -B)]:
        if not os.path.exists(folder):
            write_adapter(folder, PAIR | {"m.lora_B.weight": b})
        Path(folder, "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "lora_alpha": alpha}))
        assert cat("m", "tensors/m.weight", "-o", f"lora={folder},cache=all") == (W + alpha // 3 * b @ A).tobytes()


def test_an_adapter_is_checked_kept_private_and_never_replaced(mount):
    write_safetensors("m", {"m.weight": W})
    write_adapter("a", PAIR)
    refusal("convert", "m", "a/adapter_model.safetensors", "--force", "-o", "lora=a", status=None)
    assert tensors_of("a").keys() == {f"base_model.model.{name}" for name in PAIR}
    os.chmod("a/adapter_model.safetensors", 0o600)
    assert (mount("m", "lora=a") / "tensors/m.weight").stat().st_mode & 0o777 == 0o400
    write_safetensors("m", {"m.weight": whole(8, 30_000)})
    run(
        "pack",
        write_adapter("wide", PAIR | {"m.lora_A.weight": np.random.default_rng(0).random((3, 30_000), "f4")}),
        "p",
    )
    run("verify", "m", "-o", "lora=p")
    flip_bit("p", os.path.getsize("p") // 2)
    run("verify", "m", "-o", "lora=p", status=1)


def test_its_tokenizer_takes_the_place_of_the_whole_of_the_bases():
    Path("m").mkdir()
    write_safetensors("m/model.safetensors", {"m.weight": W})
    write_adapter("a", PAIR)
    for path in ["m/tokenizer.json", "m/chat_template.jinja", "a/tokenizer.json", "a/tokenizer_config.json"]:
        Path(path).write_text(path)
    run("extract", "m", "views/model", "out", "-o", "lora=a")
    assert sorted(os.listdir("out")) == ["model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    assert Path("out/tokenizer.json").read_text() == "a/tokenizer.json"


@pytest.mark.parametrize(
    ("tensors", "settings", "words", "status"),
    [
        ({"x.lora_A.weight": A, "x.lora_B.weight": B}, {}, "matches no tensor", 2),
        ({"other.m.lora_A.weight": A, "other.m.lora_B.weight": B}, {}, "matches no tensor", 2),
        ({"head.weight": W}, {}, "matches no tensor", 2),
        ({"m.lora_B.bias": W[:, 0]}, {"lora_bias": True}, "matches no tensor", 2),
        ({"m.lora_A.weight": whole(3, 7)}, {}, "does not fit", 2),
        ({"m.lora_B.weight": whole(8, 2)}, {}, "does not fit", 2),
        ({"m.lora_B.weight": None}, {}, "other matrix", 3),
        ({"m.lora_E": W}, {}, "not a recognised part of a LoRA", 3),
        ({}, {"use_dora": True}, "use_dora", 3),
        ({}, {"peft_type": "IA3"}, '"IA3"', 3),
        ({}, {"init_lora_weights": "olora"}, '"olora"', 3),
        ({}, {"layer_replication": [[0, 1]]}, "layer_replication", 3),
        ({}, {"lora_alpha": 0}, "would change nothing", 3),
        ({}, {"use_next_years_variant": True}, "use_next_years_variant", 3),
        ({}, {"next_years_factor": 2}, "next_years_factor", 3),
        ({}, {"lora_alpha": None}, "lora_alpha is missing", 3),
        ({}, {"alpha_pattern": {"(": 1}}, "not a valid regular expression", 3),
    ],
)
def test_what_does_not_fit_or_is_not_known_is_refused(tensors, settings, words, status):
    write_safetensors("m", {"m.weight": W})
    write_adapter("a", PAIR | tensors, **settings)
    assert words in refusal("ls", "m", "-o", "lora=a", status=status)


@pytest.mark.parametrize("start", [False, "gaussian", "eva", "mica", "nora", "orthogonal"])
def test_an_initialisation_that_leaves_the_base_alone_is_merged(start):
    write_safetensors("m", {"m.weight": W})
    write_adapter("a", PAIR, init_lora_weights=start)
    assert tensors_of("m", "-o", "lora=a") == served({"m.weight": W + 2 * B @ A})


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("lora_unet_mid_block_proj_in.lora_down.weight", "an image model's LoRA in kohya's format"),
        ("lora_unet_mid_block_proj_in.hada_w1_a", "an image model's LyCORIS adapter"),
        ("unet.mid_block.to_q.lora.down.weight", "an image model's LoRA as diffusers or ComfyUI names it"),
        ("transformer.blocks.0.to_q.lora_A.weight", "an image model's LoRA as diffusers or ComfyUI names it"),
        ("diffusion_model.blocks.0.q.lora_A.weight", "an image model's LoRA as diffusers or ComfyUI names it"),
        ("blk.0.attn_q.weight.lora_a", "a LoRA for llama.cpp"),
        ("model.layers.0.q_proj.lora_a", "a LoRA for MLX"),
    ],
)
def test_a_lora_of_another_convention_is_refused_by_its_name(name, words):
    write_safetensors("m", {"m.weight": W})
    write_safetensors("style.safetensors", {name: A})
    assert words in refusal("ls", "m", "-o", "lora=style.safetensors")


@pytest.mark.parametrize(
    ("own", "saved", "expected"),
    [
        (None, None, ["LABEL_0", "LABEL_1", "LABEL_2"]),
        (["no", "yes"], None, ["LABEL_0", "LABEL_1", "LABEL_2"]),
        (["a", "b", "c"], None, ["a", "b", "c"]),
        (["a", "b", "c"], ["x", "y", "z"], ["x", "y", "z"]),
        (None, ["no", "yes"], ["LABEL_0", "LABEL_1", "LABEL_2"]),
    ],
)
def test_config_json_has_a_label_for_each_row_of_a_classifier(own, saved, expected):
    def labels(names):
        if names is None:
            return {}
        return {"id2label": dict(enumerate(names)), "label2id": {name: index for index, name in enumerate(names)}}

    write_base("base", {}, architectures=["LlamaForCausalLM"], vocab_size=8, **labels(own))
    write_adapter("a", PAIR | {"score.weight": A}, modules_to_save=["score"], task_type="SEQ_CLS")
    if saved:
        Path("a/config.json").write_text(json.dumps(labels(saved)))
    config = {"architectures": ["LlamaForSequenceClassification"], "vocab_size": 8} | labels(expected)
    assert json.loads(cat("base", "views/model/config.json", "-o", "lora=a")) == json.loads(json.dumps(config))


def test_a_merged_model_beside_the_adapter_is_not_taken_for_it():
    write_safetensors("m", {"m.weight": W})
    run("convert", "m", "merged.safetensors", "-o", f"lora={write_adapter('a', PAIR)}")
    Path("merged.safetensors").rename("a/model.safetensors")
    assert tensors_of("m", "-o", "lora=a") == served({"m.weight": W + 2 * B @ A})


def write_base(folder, tensors, **config):
    return write_model(folder, {"m.weight": W} | tensors, **config)


@pytest.mark.parametrize(
    ("own", "saved", "is_added"),
    [
        ({}, "score", True),
        ({}, "classifier.out_proj", True),
        ({}, "lm_head", True),
        ({"embed_out.weight": W}, "lm_head", False),
        ({"classifier.weight": W}, "classifier.out_proj", False),
        ({"block_sparse_moe.gate.weight": W}, "mlp.gate", False),
    ],
)
def test_a_saved_module_that_matches_nothing_is_added_only_if_it_is_a_new_head(own, saved, is_added):
    write_base("base", {"m.weight": whole(8, 7)} | own, tie_word_embeddings=False)
    pair = PAIR | {"m.lora_A.weight": whole(3, 7)}
    write_adapter("a", pair | {f"{saved}.weight": -W}, modules_to_save=[saved.split(".")[0]])
    if is_added:
        assert cat("base", f"tensors/{saved}.weight", "-o", "lora=a") == (-W).tobytes()
    else:
        assert "matches no tensor" in refusal("ls", "base", "-o", "lora=a", status=2)


EMBEDDING_PAIR = {"word_embeddings.lora_embedding_A": B.T, "word_embeddings.lora_embedding_B": A.T}


@pytest.mark.parametrize("task", [None, "SEQ_CLS"])
def test_an_embedding_that_a_head_shares_is_merged_only_where_that_head_is_unused(task):
    write_base("base", {"word_embeddings.weight": W}, model_type="bert", architectures=["BertForMaskedLM"])
    write_adapter("a", EMBEDDING_PAIR, task_type=task)
    if task:
        assert cat("base", "tensors/word_embeddings.weight", "-o", "lora=a") == (W + 2 * B @ A).tobytes()
    else:
        assert "cannot untie" in refusal("ls", "base", "-o", "lora=a", status=2)


def test_a_tied_head_that_the_file_has_twice_is_not_merged_alone():
    tensors = {"word_embeddings.weight": W, "cls.decoder.weight": W}
    write_base("base", tensors, model_type="bert", architectures=["BertForMaskedLM"], vocab_size=8)
    write_adapter("a", {"cls.decoder.lora_A.weight": A, "cls.decoder.lora_B.weight": B})
    assert "cannot untie" in refusal("ls", "base", "-o", "lora=a", status=2)


@pytest.mark.parametrize(
    ("folder", "trained_on", "is_other"),
    [
        ("models--org--Base/snapshots/a", "org/Base-Instruct", True),
        ("models--org--Base/snapshots/a", "org/Another", True),
        ("Base-7B", "/scratch/Base-7B-Instruct/", True),
        ("models--org--Base/snapshots/a", "mirror/base-bnb-4bit", False),
        ("models--org--Base/snapshots/a", "/scratch/weights", False),
        ("my-download", "org/Base-Instruct", False),
    ],
)
def test_an_adapter_that_names_another_base(folder, trained_on, is_other):
    write_base(folder, {})
    write_adapter("a", PAIR, base_model_name_or_path=trained_on)
    if is_other:
        assert "assume=right_base" in refusal("ls", folder, "-o", "lora=a")
    options = "lora=a,assume=right_base" if is_other else "lora=a"
    assert cat(folder, "tensors/m.weight", "-o", options) == (W + 2 * B @ A).tobytes()


@pytest.mark.parametrize("is_costly", [False, True])
def test_patterns_share_one_limit_on_work(is_costly):
    names = [f"layers.{number}.{'a' * 13}" for number in range(600)]
    write_safetensors("m", {f"{name}.weight": W for name in names})
    pairs = {f"{name}.{part[2:]}": matrix for name in names for part, matrix in PAIR.items()}
    keys = [f"(a+)+[#{number}]" for number in range(300)] if is_costly else names
    write_adapter("a", pairs, alpha_pattern=dict.fromkeys(keys, 3))
    if is_costly:
        assert "too long to match" in refusal("ls", "m", "-o", "lora=a")
    else:
        assert cat("m", f"tensors/{names[-1]}.weight", "-o", "lora=a") == (W + B @ A).tobytes()


def test_a_classifier_keeps_the_kind_of_its_problem():
    write_base("base", {}, architectures=["LlamaForCausalLM"], vocab_size=8, problem_type="regression")
    write_adapter("a", PAIR | {"score.weight": A}, modules_to_save=["score"], task_type="SEQ_CLS")
    saved = {"id2label": dict(enumerate("abcdefgh"[: len(A)])), "problem_type": "multi_label_classification"}
    Path("a/config.json").write_text(json.dumps(saved))
    config = json.loads(cat("base", "views/model/config.json", "-o", "lora=a"))
    assert config["problem_type"] == "multi_label_classification"


@pytest.mark.parametrize(
    ("layer", "labels"), [("classifier.1", 5), ("classifier.dense", 5), ("class_labels_classifier", 4)]
)
def test_the_heads_of_vision_and_audio_models_count_their_labels(layer, labels):
    write_base("base", {f"{layer}.weight": np.ones((9, 3), "f4")}, num_labels=9)
    write_adapter("a", PAIR | {f"{layer}.weight": np.ones((5, 3), "f4")}, modules_to_save=[layer.split(".")[0]])
    assert len(json.loads(cat("base", "views/model/config.json", "-o", "lora=a"))["id2label"]) == labels


def test_trained_tokens_are_refused_where_versions_differ_on_the_head():
    matrices = {"shared.weight": W, "lm_head.weight": W + 1}
    write_base("base", matrices, model_type="t5", is_encoder_decoder=True, tie_word_embeddings=False)
    write_adapter("a", PAIR | {"shared.token_adapter.trainable_tokens_delta": W[:1]}, trainable_token_indices=[1])
    assert "a T5 with a head of its own" in refusal("ls", "base", "-o", "lora=a", status=2)
