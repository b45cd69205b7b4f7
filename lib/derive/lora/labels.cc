#include "derive/lora/labels.h"

#include <nlohmann/json.hpp>

namespace tensormount::derive {
namespace {

constexpr uint64_t kMaxLabels = 1 << 22;

// The number of labels is the number of rows in the head's last layer. An object detector has one extra row, for "no
// object".
std::optional<uint64_t> CountLabels(const Adapter& adapter) {
  for (const std::string layer :
       {"classifier", "score", "classifier.out_proj", "classification_head.out_proj", "decode_head.classifier",
        "classifier.1", "classifier.dense", "class_labels_classifier", "class_labels_classifier.layers.2"}) {
    const auto found = adapter.saved.find(layer + ".weight");
    if (found == adapter.saved.end() || found->second.shape.size() < 2) continue;
    const uint64_t rows = found->second.shape[0];
    if (found->second.element_count() == 0 || rows > kMaxLabels) continue;
    return layer.starts_with("class_labels_classifier") ? rows - 1 : rows;
  }
  return std::nullopt;
}

// Returns the number of labels in `config`. Without id2label or num_labels, transformers assumes two.
uint64_t LabelsIn(const Config& config) {
  if (config["id2label"].exists()) return config["id2label"].Members().size();
  return config["num_labels"].exists() ? config["num_labels"].Integer(0, kMaxLabels) : 2;
}

// Returns the name of the merged model's transformers class, or an empty string if the class is unknown. PEFT records
// either the class name or a task_type. Given a task_type, this function derives the name: for example, SEQ_CLS turns
// LlamaForCausalLM into LlamaForSequenceClassification.
std::string ClassOfClassifier(const Config& config, const Config& adapter_config) {
  const std::string task = adapter_config["task_type"].Text();
  const std::vector<Config> classes = config["architectures"].Items();
  if (!IsListedIn("SEQ_CLS TOKEN_CLS", task) || classes.empty()) {
    return adapter_config["auto_mapping"]["base_model_class"].Text();
  }
  std::string name = classes[0].Text();
  if (name.ends_with("Classification") && name.find(task == "SEQ_CLS" ? "Token" : "Sequence") == std::string::npos) {
    // The base model is already a suitable classifier, so keep its class. SEQ_CLS does not always mean
    // ...ForSequenceClassification: image and audio classifiers use that task type too.
    return name;
  }
  for (const char* ending : {"ForCausalLM", "ForMaskedLM", "ForPreTraining", "ForConditionalGeneration",
                             "ForSequenceClassification", "ForTokenClassification", "LMHeadModel", "Model"}) {
    if (!name.ends_with(ending) || !SettingOf(config, "vocab_size").exists()) continue;
    return name.substr(0, name.rfind(ending)) +
           (task == "SEQ_CLS" ? "ForSequenceClassification" : "ForTokenClassification");
  }
  return "";
}

void SetLabels(const std::vector<std::string>& labels, nlohmann::json& config) {
  config.erase("num_labels");
  config.erase("problem_type");
  config["id2label"] = nlohmann::json::object();
  config["label2id"] = nlohmann::json::object();
  for (size_t index = 0; index < labels.size(); ++index) {
    config["id2label"][std::to_string(index)] = labels[index];
    config["label2id"][labels[index]] = index;
  }
}

}  // namespace

void DescribeClassifier(const Adapter& adapter, const Config& saved_config, Model& model) {
  const std::optional<uint64_t> count = CountLabels(adapter);
  const Config config = Config::Of(model, "config.json");
  if (!count || !config.is_object()) return;

  std::map<std::string, Config> saved_labels;
  for (auto& [key, label] : saved_config["id2label"].Members()) saved_labels.emplace(key, std::move(label));
  if (saved_labels.size() != *count) saved_labels.clear();
  std::vector<std::string> labels;
  if (!saved_labels.empty() || LabelsIn(config) != *count) {
    for (uint64_t index = 0; index < *count; ++index) {
      const std::string key = std::to_string(index);
      labels.push_back(saved_labels.contains(key) ? saved_labels[key].Text() : "LABEL_" + key);
    }
  }
  const std::string model_class = ClassOfClassifier(config, adapter.config);
  bool is_root = true;
  EditConfig(model, [&](nlohmann::json& json) {
    if (!is_root) return;
    is_root = false;
    if (!labels.empty()) SetLabels(labels, json);
    // Copy problem_type from the adapter's config.json, because it decides between a softmax and a sigmoid.
    if (const Config problem = saved_config["problem_type"]; problem.exists() && LabelsIn(saved_config) == *count)
      json["problem_type"] = problem.Text();
    if (!model_class.empty()) json["architectures"] = nlohmann::json::array({model_class});
  });
}

}  // namespace tensormount::derive
