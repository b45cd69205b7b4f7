// This table has transformers' load-time conversions that only rename, split, concatenate or stack tensors. Conversions
// that reorder a tensor's values are left out, so an adapter for such a tensor finds no match and is refused.
// tests/interop/test_renamed_architectures.py checks the table.
#include "derive/lora/renamings.h"

namespace tensormount::derive {
namespace {

constexpr Renaming kRenamings[] = {
    {"", R"(
        LayerNorm.gamma -> LayerNorm.weight
        LayerNorm.beta -> LayerNorm.bias
        weight_g -> parametrizations.weight.original0
        weight_v -> parametrizations.weight.original1
        vision_tower.vision_model -> vision_tower)"},

    // Text models.
    {"gpt_neox", "^embed_out -> lm_head"},
    {"nemotron_h", "^backbone -> model"},
    {"apertus1p5_text gemma3n_text qwen3_5_text qwen3_5_moe_text qwen4_text qwen4_exp_text qwen4_moe_text",
     "^model.language_model -> model"},
    {"exaone", R"(
        ^transformer.wte -> model.embed_tokens
        ^transformer.h -> model.layers
        ^transformer.ln_f -> model.norm
        attn.attention -> self_attn
        out_proj -> o_proj
        ln_1 -> input_layernorm
        ln_2 -> post_attention_layernorm
        c_fc_0 -> gate_proj
        c_fc_1 -> up_proj
        c_proj -> down_proj)"},
    {"olmo_hybrid", R"(
        attention_layer_norm -> input_layernorm
        feedforward_layer_norm -> post_attention_layernorm)"},
    {"lfm3", "self_attn.gate_proj -> self_attn.g_proj"},
    {"hrm_text", R"(
        attn.o_proj -> self_attn.o_proj
        attn.gqkv_proj -> self_attn.gate_proj self_attn.q_proj self_attn.k_proj self_attn.v_proj
        mlp.gate_up_proj -> mlp.gate_proj mlp.up_proj)"},
    {"nomic_bert jina_embeddings_v3", R"(
        encoder.layers -> layers
        emb_ln -> embeddings.LayerNorm
        norm1 -> post_attention_layernorm
        norm2 -> post_mlp_layernorm)"},
    {"nomic_bert", R"(
        attn.out_proj -> self_attn.o_proj
        attn.Wqkv -> self_attn.q_proj self_attn.k_proj self_attn.v_proj
        fc11 -> up_proj
        fc12 -> gate_proj
        fc2 -> down_proj)"},
    {"jina_embeddings_v3", R"(
        mixer.out_proj -> self_attn.o_proj
        mixer.Wqkv -> self_attn.q_proj self_attn.k_proj self_attn.v_proj)"},
    {"gte", R"(
        ^new ->
        encoder.layer -> layers
        attention.o_proj -> self_attn.o_proj
        attention.qkv_proj -> self_attn.q_proj self_attn.k_proj self_attn.v_proj
        mlp.up_gate_proj -> mlp.up_proj mlp.gate_proj
        attn_ln -> post_attention_layernorm
        mlp_ln -> post_mlp_layernorm
        lm_head.norm -> lm_head.layer_norm)"},
    {"ultrabert", R"(
        ^ultrabert -> model
        ^cls -> head.decoder)"},
    {"timesfm2_5", R"(
        ff0 -> fc1
        ff1 -> fc2)"},

    // Mixtures of experts.
    {"kimi_linear minimax minimax_m2 mixtral phimoe", "block_sparse_moe -> mlp"},
    {"phimoe", "mlp.gate -> mlp.router"},
    {"glm5_next glm5_next_text kimi_linear", R"(
        self_attn.f_a_proj -> self_attn.forget_gate.f_a_proj
        self_attn.f_b_proj -> self_attn.forget_gate.f_b_proj)"},
    {"hy_v3", R"(
        mlp.router.gate -> mlp.gate
        mlp.shared_mlp -> mlp.shared_experts)"},
    {"hy_v4 hy_v4_vl_text", "linear_gate -> gate_proj"},
    {"axk2", R"(
        W_down -> mlp.fc1
        W_up -> mlp.fc2
        self_attn.q_b_proj -> self_attn.q_gate_proj)"},
    {"minimax_m3_vl", R"(
        block_sparse_moe -> mlp
        index_q_proj -> indexer.q_proj
        index_k_proj -> indexer.k_proj
        index_q_norm -> indexer.q_norm
        index_k_norm -> indexer.k_norm
        gate_proj.weight up_proj.weight -> gate_up_proj.weight)"},
    {"laguna", "mlp.shared_expert -> mlp.shared_experts"},
    {"axk1", "post_mlp_layernorm -> mlp.post_mlp_layernorm"},
    {"minicpm5_moe", "self_attn.q_proj -> self_attn.q_gate_proj"},
    {"kolibri1 kolibri1_1", R"(
        post_attn_norm -> post_self_attn_layernorm
        post_ffn_norm -> post_mlp_layernorm)"},
    {"bailing_hybrid", R"(
        ^model.word_embeddings -> model.embed_tokens
        attention -> self_attn
        self_attn.dense -> self_attn.o_proj
        self_attn.f_proj -> self_attn.forget_gate.f_proj)"},
    {"deepseek_v4", R"(
        ^embed -> embed_tokens
        ^head -> lm_head
        attn -> self_attn
        ffn -> mlp
        attn_norm -> input_layernorm
        ffn_norm -> post_attention_layernorm
        indexer.compressor -> compressor.indexer
        indexer.weights_proj -> compressor.indexer.scorer.weights_proj
        indexer.wq_b -> compressor.indexer.q_b_proj
        self_attn.norm -> self_attn.kv_norm
        compressor.norm -> compressor.kv_norm
        indexer.norm -> indexer.kv_norm
        q_norm -> q_a_norm
        wq_a -> q_a_proj
        wq_b -> q_b_proj
        wkv -> kv_proj
        wgate -> gate_proj
        wo_a -> o_a_proj
        wo_b -> o_b_proj
        shared_experts.w1 -> shared_experts.gate_proj
        shared_experts.w2 -> shared_experts.down_proj
        shared_experts.w3 -> shared_experts.up_proj)"},
    {"deepseek_v4 kimi_linear lfm2_moe minimax minimax_m2 minimax_m3_vl mixtral phimoe", R"(
        experts.*.w1.weight experts.*.w3.weight -> experts.gate_up_proj
        experts.*.w2.weight -> experts.down_proj)"},
    {"afmoe axk1 axk2 bailing_hybrid beam cohere2_moe deepseek_v2 deepseek_v3 deepseek_v32 dots1 ernie4_5_moe "
     "exaone_moe flex_olmo flint glm4_moe glm4_moe_lite glm4v_moe glm5_next glm5_next_text glm_moe_dsa hunyuan_v1_moe "
     "hy_v3 jamba kimi_k25 kolibri1 kolibri1_1 laguna longcat_flash mellum mimo_v2_flash minicpm5_moe olmoe param2moe "
     "qwen2_moe qwen3_5_moe_text qwen3_moe qwen3_next qwen3_omni_moe qwen3_omni_moe_text qwen3_omni_moe_thinker "
     "qwen4_exp_text qwen4_moe_text sarvam_mla sarvam_moe solar_open",
     R"(
        experts.*.gate_proj.weight experts.*.up_proj.weight -> experts.gate_up_proj
        experts.*.down_proj.weight -> experts.down_proj)"},
    {"nemotron_h", R"(
        experts.*.up_proj.weight -> experts.up_proj
        experts.*.down_proj.weight -> experts.down_proj)"},
    {"granitemoe granitemoehybrid granitemoeshared", R"(
        block_sparse_moe.input_linear.weight -> block_sparse_moe.experts.gate_up_proj
        block_sparse_moe.output_linear.weight -> block_sparse_moe.experts.down_proj
        router.layer -> router)"},
    {"aria_text", R"(
        experts.fc1.weight -> experts.gate_up_proj
        experts.fc2.weight -> experts.down_proj)"},

    // Language models that also take images or sound.
    {"aria audioflamingo3 aya_vision fuyu gemma3 glmasr got_ocr2 granite_speech granite_speech_plus internvl kimi_k25 "
     "llava llava_next llava_next_video llava_onevision minimax_m3_vl mistral3 mllama musicflamingo paligemma "
     "pp_chart2table qianfan_ocr qwen2_audio vibevoice_asr video_llava vipllava voxtral voxtral_realtime",
     R"(
        ^language_model.lm_head -> lm_head
        ^language_model -> model.language_model
        language_model.model.model -> language_model
        language_model.model -> language_model
        ^vision_tower -> model.vision_tower
        ^audio_tower -> model.audio_tower
        ^multi_modal_projector -> model.multi_modal_projector)"},
    {"mllama", "^vision_model -> model.vision_model"},
    {"kimi_k25", R"(
        blocks -> layers
        vision_tower.encoder -> vision_tower
        ^mm_projector.proj.0 -> model.mm_projector.in_proj
        ^mm_projector.proj.2 -> model.mm_projector.out_proj
        layers.#.norm1 -> layers.#.norm2
        layers.#.norm0 -> layers.#.norm1
        mlp.fc1 -> mlp.fc2
        mlp.fc0 -> mlp.fc1
        wo -> attn.proj)"},
    {"minimax_m3_vl", R"(
        vision_tower.encoder -> vision_tower
        embeddings.patch_embedding -> embeddings.proj
        ^patch_merge_mlp.linear_1 -> model.multi_modal_projector.merge_linear_1
        ^patch_merge_mlp.linear_2 -> model.multi_modal_projector.merge_linear_2)"},
    {"qianfan_ocr", R"(
        ^vision_model -> model.vision_tower
        encoder.layers -> layers
        attn.qkv -> attention.q_proj attention.k_proj attention.v_proj
        attn.proj -> attention.projection_layer
        norm1 -> layernorm_before
        norm2 -> layernorm_after
        ^mlp1.0 -> model.multi_modal_projector.layer_norm
        ^mlp1.1 -> model.multi_modal_projector.linear_1
        ^mlp1.3 -> model.multi_modal_projector.linear_2)"},
    {"ovis2_5", R"(
        ^llm.model -> model.language_model
        ^llm.lm_head -> lm_head
        ^visual_tokenizer.vit.vision_model -> model.vision_tower
        vision_tower.encoder -> vision_tower
        ^visual_tokenizer.head.0 -> model.multi_modal_projector.visual_tokenizer.linear
        ^visual_tokenizer.head.1 -> model.multi_modal_projector.visual_tokenizer.norm)"},
    {"hyperclovax_vision_v2", R"(
        ^model.language_model.lm_head -> lm_head
        ^model.language_model.model -> model.language_model
        ^model.vision_projector -> model.projector)"},
    {"llava_onevision1_5_vision", R"(
        merger.mlp.0 -> merger.linear_fc1
        merger.mlp.2 -> merger.linear_fc2
        merger.ln_q -> merger.norm)"},
    {"step3p7", R"(
        ^vision_model -> model.vision_model
        ^vit_large_projector -> model.multi_modal_projector
        moe.gate -> mlp.gate
        share_expert -> mlp.shared_experts)"},
    {"video_llava", R"(
        image_tower.vision_model -> image_tower
        video_tower.vision_model -> video_tower
        ^image_tower -> model.image_tower
        ^video_tower -> model.video_tower)"},
    {"granite_speech granite_speech_plus", R"(
        ^encoder -> model.encoder
        ^projector -> model.projector)"},
    {"qwen2_5_omni_thinker qwen3_omni_moe_thinker", R"(
        ^thinker ->
        ^audio_tower -> model.audio_tower)"},
    {"paddleocr_vl", "^mlp_AR -> model.projector"},
    {"llava_onevision1_5 paddleocr_vl qwen2_5_omni_thinker qwen2_5_vl qwen2_vl qwen3_omni_moe_thinker step3p7", R"(
        ^visual -> model.visual
        ^model.embed_tokens -> model.language_model.embed_tokens
        ^model.layers -> model.language_model.layers
        ^model.norm -> model.language_model.norm)"},
    {"emu3", R"(
        ^text_model.lm_head -> lm_head
        ^text_model.model -> model.text_model
        ^vqmodel -> model.vqmodel)"},
    {"gemma4_unified", R"(
        vision_embedder -> embed_vision
        embed_vision.embedding_projection -> embed_vision.multimodal_embedder.embedding_projection)"},

    // Vision and audio models.
    {"CLIPVisionModel SiglipVisionModel Siglip2VisionModel", "^vision_model ->"},
    {"CLIPTextModel SiglipTextModel Siglip2TextModel", "^text_model ->"},
    {"altclip", "layer -> layers"},
    {"timm_wrapper", "^timm_model ->"},
    {"dinov3_vit", "^layer -> model.layer"},
    {"dinov3_convnext", "^stages -> model.stages"},
    {"audio-spectrogram-transformer beit deit ijepa pixio vit vit_mae vit_msn vivit", "encoder.layer -> layers"},
    {"audio-spectrogram-transformer beit deit dinov2 dinov2_with_registers ijepa lw_detr pixio vit vit_mae vit_msn "
     "vivit",
     R"(
        attention.attention.query -> attention.q_proj
        attention.attention.key -> attention.k_proj
        attention.attention.value -> attention.v_proj)"},
    {"segformer swin", R"(
        attention.self.query -> attention.q_proj
        attention.self.key -> attention.k_proj
        attention.self.value -> attention.v_proj)"},
    {"audio-spectrogram-transformer beit deit dinov2 dinov2_with_registers ijepa pixio segformer swin vit vit_mae "
     "vit_msn vivit",
     "attention.output.dense -> attention.o_proj"},
    {"audio-spectrogram-transformer beit deit ijepa pixio swin vit vit_mae vit_msn vivit", R"(
        intermediate.dense -> mlp.fc1
        output.dense -> mlp.fc2)"},
    {"lw_detr", "attention.output -> attention.o_proj"},
    {"pixio", R"(
        norm1 -> layernorm_before
        norm2 -> layernorm_after)"},
    {"dinov2 dinov2_with_registers", R"(
        mlp.weights_in -> mlp.gate_proj mlp.up_proj
        mlp.weights_out -> mlp.down_proj)"},
    {"segformer", R"(
        encoder.patch_embeddings.# -> stages.#.patch_embeddings
        encoder.block.# -> stages.#.blocks
        encoder.layer_norm.# -> stages.#.layer_norm
        attention.self.sr -> attention.sequence_reduction.sequence_reduction
        attention.self.layer_norm -> attention.sequence_reduction.layer_norm
        mlp.dense1 -> mlp.fc1
        mlp.dense2 -> mlp.fc2
        layer_norm_1 -> layernorm_before
        layer_norm_2 -> layernorm_after
        decode_head.linear_c -> decode_head.linear_projections)"},
    {"conditional_detr deformable_detr detr", "backbone.conv_encoder -> backbone"},
    {"conditional_detr d_fine deformable_detr detr pp_doclayout_v2 pp_doclayout_v3 rt_detr rt_detr_v2",
     "out_proj -> o_proj"},
    {"conditional_detr deformable_detr detr maskformer pp_doclayout_v2 pp_doclayout_v3 rt_detr rt_detr_v2", R"(
        layers.#.fc1 -> layers.#.mlp.fc1
        layers.#.fc2 -> layers.#.mlp.fc2)"},
    {"d_fine", R"(
        layers.#.fc1 -> layers.#.mlp.layers.0
        layers.#.fc2 -> layers.#.mlp.layers.1)"},
    {"d_fine pp_doclayout_v2 pp_doclayout_v3 rt_detr rt_detr_v2", "encoder.encoder.#.layers -> encoder.aifi.#.layers"},
    {"conditional_detr", R"(
        sa_qcontent_proj -> self_attn.q_content_proj
        sa_qpos_proj -> self_attn.q_pos_proj
        sa_kcontent_proj -> self_attn.k_content_proj
        sa_kpos_proj -> self_attn.k_pos_proj
        sa_v_proj -> self_attn.v_proj
        ca_qcontent_proj -> encoder_attn.q_content_proj
        ca_qpos_proj -> encoder_attn.q_pos_proj
        ca_kcontent_proj -> encoder_attn.k_content_proj
        ca_kpos_proj -> encoder_attn.k_pos_proj
        ca_v_proj -> encoder_attn.v_proj
        ca_qpos_sine_proj -> encoder_attn.q_pos_sine_proj)"},
};

}  // namespace

std::span<const Renaming> Renamings() { return kRenamings; }

}  // namespace tensormount::derive
