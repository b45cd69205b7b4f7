// Lists the keys of quantization_config that have no effect on any weight's value.
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

// These keys name the quantising tool, list the unquantised modules, or configure the quantisation of activations and
// the KV cache.
constexpr std::string_view kCommonSettings =
    "quant_method producer provider meta modules_to_not_convert modules_to_convert ignored_layers ignore "
    "exclude_modules "
    "dequantize kv_cache_scheme kv_cache_quant_algo kv_cache_quantized_layers kv_cache_schema_version "
    "kv_cache_deployment_supported";

// These configure calibration, or choose the inference kernel.
constexpr std::string_view kGptqSearchSettings =
    "act_group_aware batch_size block_name_to_quantize cache_block_outputs damp_auto_increment damp_percent dataset "
    "disable_exllama do_fuse exllama_config fuse_max_seq_len hyb_act lm_head max_input_length model_file_base_name "
    "model_name_or_path model_seqlen module_name_preceding_first_block modules_in_block_to_quantize modules_to_fuse "
    "mse "
    "pack_impl pad_token_id static_groups tokenizer true_sequential use_cuda_fp16 use_exllama "
    // AutoRound adds these when it writes GPTQ or AWQ.
    "amp autoround_version enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input gradient_accumulate_steps "
    "iters low_gpu_mem_usage lr minmax_lr nsamples quant_block_list scale_dtype seqlen to_quant_block_names "
    "train_bs use_quant_input";

}  // namespace

void RequireKnownSettings(const Config& settings, std::string_view own) {
  settings.RequireKnownMembers(
      [own](std::string_view key) { return IsListedIn(own, key) || IsListedIn(kCommonSettings, key); });
}

void RequireKnownGptqSettings(const Config& settings, std::string_view own) {
  constexpr std::string_view kShared =
      " bits group_size desc_act sym format checkpoint_format method backend pack_dtype data_type ";
  RequireKnownSettings(settings, std::string(own).append(kShared).append(kGptqSearchSettings));
  settings["pack_dtype"].RequireOneOf("int32 torch.int32");
}

}  // namespace tensormount::derive
