#include "options/settings.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <map>

#include "base/suggestion.h"
#include "base/text.h"
#include "base/wording.h"
#include "derive/dequantize/dequantize.h"
#include "derive/edit.h"
#include "derive/lora/lora.h"
#include "derive/select.h"
#include "remote/url.h"

namespace tensormount {
namespace {

struct Value {
  std::string option;
  std::string text;

  [[noreturn]] void Fail(std::string_view wanted) const {
    throw Error(kUsage, "-o " + option, Quoted(text) + " is not valid here", fmt::format("give {}", wanted));
  }
  const std::string& Name() const {
    if (text.empty()) Fail("a name");
    return text;
  }
  std::pair<std::string, std::string> Pair(std::string_view wanted) const {
    std::string first;
    for (size_t i = 0; i < text.size(); ++i) {
      if (text[i] == ':') return {first, text.substr(i + 1)};
      first += text.compare(i, 2, "\\:") == 0 ? text[++i] : text[i];
    }
    Fail(wanted);
  }
  // Returns the float type that the value names, or null if the option has no value.
  const DType* FloatType() const {
    if (text.empty()) return nullptr;
    if (text != "bf16" && text != "f16" && text != "f32") Fail("bf16, f16 or f32");
    return text == "bf16" ? &dtypes::kBF16 : text == "f16" ? &dtypes::kF16 : &dtypes::kF32;
  }
  uint64_t Size() const {
    const uint64_t size = ParseSize("-o " + option, text);
    if (size < kMiB) Fail("at least 1M");
    return size;
  }
  std::vector<const View*> Views() const {
    std::vector<const View*> views;
    if (text == "none") return views;
    for (const std::string& name : CLI::detail::split(text, '+')) {
      const auto* view = std::ranges::find(kViews, name, &View::name);
      if (view == kViews.end()) Fail("none, or some of npy+f32+safetensors+model+accelerate+zarr+gguf+png");
      if (std::ranges::count(views, *view) == 0) views.push_back(*view);
    }
    return views;
  }
  bool Assumptions::*Assumption() const {
    if (text == "all_chunks") return &Assumptions::all_chunks;
    if (text == "all_ranks") return &Assumptions::all_ranks;
    if (text == "edited") return &Assumptions::edited;
    if (text == "one_save") return &Assumptions::one_save;
    if (text == "right_base") return &Assumptions::right_base;
    if (text == "unchanging") return &Assumptions::unchanging;
    Fail("all_chunks, all_ranks, edited, one_save, right_base or unchanging");
  }
  uint32_t Number(uint32_t least, uint32_t most, int base = 10) const {
    const std::optional<uint64_t> number = ParseWhole(text, base);
    if (!number || *number < least || *number > most) {
      Fail(base == 8 ? "an octal mask such as 027" : fmt::format("a number from {} to {}", least, most));
    }
    return *number;
  }
};

// The next functions make file paths absolute, because the files may be opened much later. With -o collection, the
// daemon opens each model on demand, and by then it has changed its working directory.
Pass Replacing(const Value& value) {
  const auto [name, file] = value.Pair("NAME:FILE");
  if (file.empty()) value.Fail("NAME:FILE");
  return derive::Replace(name, AbsoluteSource(file));
}

Pass Assigning(const Value& value) {
  constexpr std::string_view kWanted = "KEY:VALUE or KEY:@FILE";
  const auto [key, text] = value.Pair(kWanted);
  if (key.empty() || text == "@") value.Fail(kWanted);
  if (text.starts_with('@')) return derive::SetFromFile(key, std::filesystem::absolute(text.substr(1)));
  return derive::Set(key, text.substr(text.starts_with("\\@") ? 1 : 0));
}

struct Draft : Settings {
  // The values of strip_prefix=, which is applied before any other change to the model.
  std::vector<std::string> prefixes;
  // The first value given for each option, to detect an option that is repeated with a conflicting value.
  std::map<std::string, std::string> given;
};

struct Setting {
  SettingGroup group;
  std::string_view usage;  // NAME, NAME=VALUE or NAME[=VALUE].
  std::string_view help;
  void (*apply)(Draft&, const Value&);
  bool is_repeatable = false;

  std::string_view name() const { return usage.substr(0, usage.find_first_of("[=")); }
};

constexpr Setting kSettings[] = {
    {kCacheSettings, "cache=off|all", "off: use no disk cache; all: cache every decoded block",
     [](Draft& s, const Value& v) {
       if (v.text != "on" && v.text != "off" && v.text != "all") v.Fail("on, off or all");
       s.use_cache = v.text != "off";
       s.cache_all = v.text == "all";
     }},
    {kCacheSettings, "cache_dir=DIR", "where the cache is (default $XDG_CACHE_HOME/tensormount)",
     [](Draft& s, const Value& v) { s.cache_folder = std::filesystem::absolute(v.Name()); }},
    {kCacheSettings, "cache_size=SIZE", "the cache's size limit (default 4G)",
     [](Draft& s, const Value& v) { s.cache_bytes = v.Size(); }},
    {kSourceSettings, "memory=SIZE", "memory for decoded blocks (default 256M)",
     [](Draft& s, const Value& v) { s.memory_bytes = v.Size(); }},
    {kSourceSettings, "threads=N", "threads that decode (default: the cores, up to 16)",
     [](Draft& s, const Value& v) { s.threads = v.Number(1, 1024); }},
    {kSourceSettings, "verify=off|sha256", "off: skip all checksums; sha256: also check a local pack with SHA-256",
     [](Draft& s, const Value& v) {
       if (v.text != "on" && v.text != "off" && v.text != "sha256") v.Fail("on, off or sha256");
       s.verify = v.text != "off";
       s.verify_sha256 = v.text == "sha256";
     }},
    {kSourceSettings, "pin=DIGEST", "serve only the pack that has this identity, which pack and info print",
     [](Draft& s, const Value& v) {
       s.open.pin = ParseDigest(v.text);
       if (!s.open.pin) v.Fail("the 64 lower-case hex digits that pack and info print");
     }},
    {kSourceSettings, "assume=WHAT", "all_chunks, all_ranks, edited, one_save, right_base or unchanging (repeatable)",
     [](Draft& s, const Value& v) { s.assume.*v.Assumption() = true; }, true},
    {kSourceSettings, "shards=DIR", "the folder that has the model's other shards",
     [](Draft& s, const Value& v) { s.open.shards = v.Name(); }},
    {kSourceSettings, "bases=DIR", "where a pack's bases are, if not beside it",
     [](Draft& s, const Value& v) { s.open.bases = v.Name(); }},
    {kSourceSettings, "model=SUBPATH", "choose one model within a folder or pack",
     [](Draft& s, const Value& v) { s.open.model = v.Name(); }},
    {kPassSettings, "strip_prefix=P", "remove P from the start of names (repeatable)",
     [](Draft& s, const Value& v) { s.prefixes.push_back(v.Name()); }, true},
    {kPassSettings, "dequantize[=bf16|f16|f32]",
     "show quantised weights as floats (this option and those down to set= apply in order)",
     [](Draft& s, const Value& v) { s.open.passes.push_back(derive::Dequantize(v.FloatType())); }},
    {kPassSettings, "lora=SOURCE", "merge a PEFT adapter (this option and those down to set= may be repeated)",
     [](Draft& s, const Value& v) { s.open.passes.push_back(derive::Lora(AbsoluteSource(v.Name()))); }, true},
    {kPassSettings, "only=GLOB", "keep only the tensors that match",
     [](Draft& s, const Value& v) { s.open.passes.push_back(derive::Only(v.Name())); }, true},
    {kPassSettings, "drop=GLOB", "leave out the tensors that match",
     [](Draft& s, const Value& v) { s.open.passes.push_back(derive::Drop(v.Name())); }, true},
    {kPassSettings, "rename=OLD:NEW", "replace OLD at the start of names",
     [](Draft& s, const Value& v) { s.open.passes.push_back(std::apply(derive::Rename, v.Pair("OLD:NEW"))); }, true},
    {kPassSettings, "replace=NAME:FILE", "take a tensor from a .npy or safetensors file",
     [](Draft& s, const Value& v) { s.open.passes.push_back(Replacing(v)); }, true},
    {kPassSettings, "set=KEY:VALUE|@FILE", "set a metadata entry",
     [](Draft& s, const Value& v) { s.open.passes.push_back(Assigning(v)); }, true},
    {kTreeSettings, "views=none|NAME+NAME", "which of views/ to show (default: all)",
     [](Draft& s, const Value& v) { s.views = v.Views(); }},
    {kTreeSettings, "collection", "show every model under a folder, each as a directory",
     [](Draft& s, const Value&) { s.collection = true; }},
    {kMountSettings, "allow_other", "let other users into the mount",
     [](Draft& s, const Value&) { s.mount.allow_other = true; }},
    {kMountSettings, "uid=N", "the files' owner",
     [](Draft& s, const Value& v) { s.mount.uid = v.Number(0, UINT32_MAX - 1); }},
    {kMountSettings, "gid=N", "the files' group",
     [](Draft& s, const Value& v) { s.mount.gid = v.Number(0, UINT32_MAX - 1); }},
    {kMountSettings, "umask=MASK", "permissions to withhold (default: those the source withholds)",
     [](Draft& s, const Value& v) { s.mount.umask = v.Number(0, 0777, 8); }},
    {kMountSettings, "auto_unmount", "unmount even if the daemon is killed",
     [](Draft& s, const Value&) { s.mount.auto_unmount = true; }},
    {kMountSettings, "direct_io", "bypass the page cache: faster for one pass of read calls",
     [](Draft& s, const Value&) { s.mount.direct_io = true; }},
    {kMountSettings, "noexec", "forbid executable mappings", [](Draft& s, const Value&) { s.mount.noexec = true; }},
};

// Whether `name` is a generic option that mount(8) or fstab may pass to any filesystem. These are accepted but do not
// change the mount, which is always ro,nosuid,nodev and has no symlinks.
bool IsGeneric(const std::string& name) {
  constexpr std::array kNames = {"ro",      "rw",        "defaults",    "auto",     "noauto",     "nofail",
                                 "_netdev", "user",      "users",       "nouser",   "owner",      "group",
                                 "dev",     "nodev",     "suid",        "nosuid",   "exec",       "sync",
                                 "async",   "dirsync",   "comment",     "silent",   "loud",       "default_permissions",
                                 "remount", "symfollow", "nosymfollow", "iversion", "noiversion", "mand",
                                 "nomand",  "seclabel",  "user_id",     "group_id", "helper",     "uhelper"};
  return std::ranges::count(kNames, name) > 0 || name.ends_with("atime") || name.ends_with("lazytime") ||
         name.starts_with("x-") || name.starts_with("X-");
}

// Whether the option sets an SELinux label, such as context=.
bool IsLabel(std::string_view item) {
  constexpr std::array kStarts = {"context=", "fscontext=", "defcontext=", "rootcontext="};
  return std::ranges::any_of(kStarts, [&](const char* start) { return item.starts_with(start); });
}

std::vector<std::string> Split(std::string_view list) {
  std::vector<std::string> items(1);
  for (size_t i = 0; i < list.size(); ++i) {
    // An SELinux label may contain commas, and is then in double quotes. Do not split it.
    const size_t end = list[i] == '"' && IsLabel(items.back()) ? list.find('"', i + 1) : std::string_view::npos;
    if (end != std::string_view::npos) {
      items.back() += list.substr(i, end + 1 - i);
      i = end;
    } else if (list[i] == ',') {
      items.emplace_back();
    } else {
      items.back() += list.substr(i).starts_with("\\,") ? list[++i] : list[i];
    }
  }
  std::erase(items, "");
  return items;
}

void Apply(const std::string& item, bool sloppy, Draft& draft) {
  const size_t equals = item.find('=');
  const Value value{item.substr(0, equals), equals == std::string::npos ? "" : item.substr(equals + 1)};
  const auto* option = std::ranges::find(kSettings, value.option, &Setting::name);
  if (item == "nofail") draft.nofail = true;
  if (item == "remount") draft.remount = true;
  if (IsLabel(item)) return draft.mount.labels.push_back(item);
  if (option == std::end(kSettings)) {
    if (sloppy || IsGeneric(value.option)) return;
    Suggestion suggestion(value.option);
    for (const Setting& known : kSettings) suggestion.Consider(known.name());
    if (const std::string remedy = suggestion.Or(""); !remedy.empty())
      throw Error(kUsage, "-o " + value.option, "there is no such option", remedy);
    throw Error(kUsage, "-o " + value.option, "there is no such option",
                {"", Term::kHelpCommand, R"( lists them, and a comma in a value is written \,)"});
  }
  if (option->usage == option->name() && equals != std::string::npos) value.Fail("it no value");
  const auto [first, is_first] = draft.given.try_emplace(value.option, value.text);
  if (is_first || option->is_repeatable) return option->apply(draft, value);
  if (first->second == value.text) return;
  throw Error(kUsage, "-o " + value.option,
              fmt::format("it is given as both {} and {}", Quoted(first->second), Quoted(value.text)),
              "give one; `diff` has --left and --right for its two sides");
}

}  // namespace

Settings ParseSettings(const std::vector<std::string>& lists, const std::string& source, bool sloppy) {
  Draft draft;
  if (remote::IsUrl(source)) draft.threads = std::max(draft.threads, 8U);  // The threads mostly wait for the server.
  for (const std::string& list : lists) {
    for (const std::string& item : Split(list)) Apply(item, sloppy, draft);
  }
  if (!draft.prefixes.empty())
    draft.open.passes.insert(draft.open.passes.begin(), derive::StripPrefixes(draft.prefixes));
  draft.is_remote = remote::IsUrl(source) || remote::IsUrl(draft.open.shards) || remote::IsUrl(draft.open.bases);
  draft.verify_sha256 |= draft.is_remote;
  if (draft.open.pin && !draft.verify)
    throw Error(kUsage, "-o pin", "a pin cannot be checked with verify=off", "leave out one of the two");
  // Read ahead with more threads than there are connections, since several threads may wait for the same download.
  if (draft.is_remote && !draft.given.contains("threads")) draft.threads_ahead = 2 * kMaxConnections;
  return draft;
}

uint64_t ParseSize(const std::string& option, const std::string& text) {
  // CLI11 would round a fraction to six digits, so parse the number here and use CLI11 only for the unit.
  char* unit = nullptr;
  double size = std::strtod(text.c_str(), &unit);
  try {
    std::string one = std::string("1") + unit;
    size *= CLI::AsSizeValue(false)(one).empty() ? std::stod(one) : 0;
  } catch (const CLI::ValidationError&) {
    size = 0;
  }
  if (!(size >= 1 && size < 0x1p60)) {
    throw Error(kUsage, option, Quoted(text) + " is not a size", "give one such as 500M or 4G");
  }
  return static_cast<uint64_t>(size);
}

std::string SettingsHelp(unsigned groups) {
  std::string help = "Options for -o, separated by commas:\n";
  for (const Setting& option : kSettings) {
    if ((option.group & groups) != 0) help += fmt::format("  {:<28}{}\n", option.usage, option.help);
  }
  return help;
}

}  // namespace tensormount
