#pragma once

// Finds the user's Hugging Face cache and token, where huggingface_hub would look for them.

#include <string>

namespace tensormount::remote {

// The folder in which huggingface_hub keeps its downloads. It need not exist.
std::string FindHubCache();
// The access token, from the environment or the file that `hf auth login` writes. Empty if there is none.
std::string FindHubToken();

}  // namespace tensormount::remote
