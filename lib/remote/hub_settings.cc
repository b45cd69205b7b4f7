#include "remote/hub_settings.h"

#include <fstream>
#include <regex>
#include <sstream>

#include "base/edited_text.h"
#include "base/environment.h"
#include "remote/home_path.h"

namespace tensormount::remote {
namespace {

std::string HubHome() {
  return FromEnvironment({"HF_HOME"}, FromEnvironment({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
}

}  // namespace

std::string FindHubCache() {
  return ExpandHome(FromEnvironment({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, HubHome() + "/hub"));
}

std::string FindHubToken() {
  const std::string opt_out = FromEnvironment({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}, "0");
  if (std::regex_match(opt_out, std::regex("1|on|yes|true", std::regex::icase))) return "";
  std::string token = FromEnvironment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    const std::string path = ExpandHome(FromEnvironment({"HF_TOKEN_PATH"}, HubHome() + "/token"));
    std::ostringstream saved;
    saved << std::ifstream(path).rdbuf();
    std::istringstream(WithoutByteOrderMark(saved.str(), path)) >> token;
  }
  std::erase_if(token, [](char c) { return c <= ' '; });
  return token;
}

}  // namespace tensormount::remote
