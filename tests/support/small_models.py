"""Builds any architecture of transformers with tiny sizes. The result has the right names, but may not run."""

import copy

import torch
import transformers
from transformers.models.auto import modeling_auto

MOST_PARAMETERS = 20_000_000
SIZES = {
    1: "first_k_dense_replace n_group topk_group num_dense_layers",
    2: """num_hidden_layers num_layers depth encoder_layers decoder_layers num_global_layers num_attention_heads
          num_heads num_key_value_heads encoder_attention_heads decoder_attention_heads num_experts_per_tok moe_topk
          linear_num_key_heads linear_num_value_heads linear_num_heads index_n_heads mamba_num_heads mamba_n_heads
          n_groups o_groups moe_k""",
    3: "num_experts num_local_experts n_routed_experts moe_num_experts",
    8: "q_lora_rank kv_lora_rank o_lora_rank",
    12: """moe_intermediate_size shared_expert_intermediate_size expert_ffn_hidden_size
           moe_shared_expert_intermediate_size""",
    32: """hidden_size d_model embed_dim out_hidden_size projection_dim output_dim vision_output_dim encoder_hidden_dim
           hidden_dim mm_embed_dim decoder_hidden_size text_hidden_size""",
    40: """intermediate_size encoder_ffn_dim decoder_ffn_dim ffn_dim ffn_hidden_size shared_intermediate_size
           dense_intermediate_size decoder_intermediate_size projector_hidden_size""",
    64: "vocab_size vocab_size_per_layer_input",
}
SIZE_OF = {key: size for size, keys in SIZES.items() for key in keys.split()}
AUTO_CLASSES = ["FOR_IMAGE_TEXT_TO_TEXT_", "FOR_CAUSAL_LM_", "FOR_SEQ_TO_SEQ_CAUSAL_LM_", "FOR_SPEECH_SEQ_2_SEQ_", ""]
# What the default configuration lacks, or what shrinking it breaks.
RESNET = {"model_type": "resnet", "depths": [1] * 4, "hidden_sizes": [8] * 4, "out_indices": [2, 3, 4]}
SETTINGS = {
    "conditional_detr": {"backbone_config": RESNET},
    "deformable_detr": {"backbone_config": RESNET},
    "detr": {"backbone_config": RESNET},
    "dots1": {"n_routed_experts": 3, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "d_fine": {"d_model": 32, "decoder_attention_heads": 2},
    "emu3": {"vocabulary_map": {}, "vq_config": {"base_channels": 32}},
    "esm": {"vocab_size": 64},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "glmasr": {"text_config": {"model_type": "llama", "vocab_size": 50}},
    "granitemoehybrid": {"hidden_size": 32, "mamba_n_heads": 2},
    "hunyuan_v1_moe": {"head_dim": 16, "num_experts": 3},
    "lfm2_moe": {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 256,
        "indexer_budget": 8,
        "indexer_compress_ratio": 2,
    },
}


def model_class_of(key):
    """For the name of a class or a model_type. Prefers a class that generates text."""
    others = [name for name in vars(modeling_auto) if name.endswith("MAPPING_NAMES") and name.startswith("MODEL_")]
    for mapping in [f"MODEL_{kind}MAPPING_NAMES" for kind in AUTO_CLASSES] + others:
        if name := getattr(modeling_auto, mapping).get(key):
            model_class = getattr(transformers, name if isinstance(name, str) else name[0])
            if model_class.config_class.model_type == key:
                return model_class
    return getattr(transformers, key)


def shrink(config):
    layers = getattr(config, "num_hidden_layers", None)
    for key, value in list(vars(config).items()):
        if isinstance(value, transformers.PreTrainedConfig):
            shrink(value)
        elif key in SIZE_OF and type(value) is int:
            setattr(config, key, min(value, SIZE_OF[key]))
        elif key == "pad_token_id" and value:
            config.pad_token_id = 0
        elif (
            key.endswith(("layer_types", "layers_block_type", "_per_layer"))
            and isinstance(value, list)
            and len(value) == layers
        ):
            setattr(config, key, [value[0], value[-1]])
        elif key in ("hidden_sizes", "encoder_in_channels", "decoder_in_channels") and value:
            setattr(config, key, [40] * len(value))
        elif key == "depths" and value:
            config.depths = [1] * len(value)
    return config


def build_small(model_class, **changes):
    config = shrink(model_class.config_class(**copy.deepcopy(SETTINGS.get(model_class.config_class.model_type, {}))))
    config.update(changes)
    with torch.device("meta"):
        count = model_class(config).num_parameters()
    if count > MOST_PARAMETERS:
        raise ValueError(f"{count} parameters")
    return model_class(config)
