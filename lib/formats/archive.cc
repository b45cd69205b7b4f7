#include "formats/archive.h"

#include "formats/formats.h"
#include "source/listed_folder.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

const ArchiveFormat* Identify(const SourcePtr& archive, std::span<const ZipMember> members) {
  const auto found = std::ranges::find_if(
      kArchiveFormats, [&](const ArchiveFormat* format) { return format->recognise(archive, members); });
  return found == kArchiveFormats.end() ? nullptr : *found;
}

// Accepts a zip that holds, or may hold, a model. A zip's members cannot be listed here if the zip is damaged or is
// itself compressed with gzip or zstd. Such a zip is always accepted.
bool RecogniseArchive(const Probe& probe) {
  if (!StartsLikeZip(probe)) return false;
  // The name of the first member usually reveals a PyTorch or NumPy file, and saves reading the central directory.
  const std::string_view first = probe.head.size() < 30 ? "" : probe.head.substr(30, Load<uint16_t>(&probe.head[26]));
  if (first.ends_with("/data.pkl") || (first.ends_with(".npy") && !probe.stored->name().ends_with(".zip"))) return true;
  try {
    return IsWrapped(probe.stored) || Identify(probe.stored, ListZip(probe.stored)) != nullptr;
  } catch (const Error& failure) {
    failure.RethrowUnless(kBadContent);
    return true;
  }
}

void AddOtherMembers(const Input& input, const std::vector<ZipMember>& members, Model& model) {
  if (members.empty()) return;
  const auto folder = std::make_shared<ListedFolder>(input.file->name());
  for (const ZipMember& member : members) {
    const auto open = [archive = input.file, member, runtime = input.runtime.shared_from_this()] {
      return LocatedMember(archive, member).Open(*runtime);
    };
    try {
      open();
      if (!folder->AddFile(member.name, member.size, open)) {
        model.skipped.push_back({member.name, "this member's name cannot be a path", Skipped::Kind::kStray});
      }
    } catch (const Error& failure) {
      failure.RethrowUnless(kDamage);
      model.skipped.push_back(
          {member.name, input.runtime.Explain(failure), Skipped::Kind::kLost, Skipped::Scope::kFile});
    }
  }
  model.other_members = folder;
}

Model ReadArchive(const Input& input) {
  std::vector<ZipMember> members = ListZip(input.file);
  const ArchiveFormat* format = Identify(input.file, members);
  if (format == nullptr) {
    throw Error(kUnsupported, input.file->name(), "this zip is not a PyTorch, NumPy or SameDiff archive",
                "unzip it, and open what it holds");
  }
  const uint64_t start = members.empty() ? 0 : std::ranges::min(members, {}, &ZipMember::header_offset).header_offset;
  Model model = format->read(input, members);
  // A program that saves twice to one open file leaves two zips in a row. The file then reads as the second zip alone,
  // because that zip's offsets count from the start of the file. To detect the first zip, look for its 22-byte end
  // record just before the second zip's first member.
  if (start >= 22 && start <= input.file->size() && input.file->Read({start - 22, 4}).text() == "PK\5\6") {
    model.skipped.push_back({"the file's start",
                             "it is an earlier zip, which `head -c " + std::to_string(start) + "` gives",
                             Skipped::Kind::kWeight, Skipped::Scope::kFile});
  }
  AddOtherMembers(input, members, model);
  return model;
}

}  // namespace

bool StartsLikeZip(const Probe& probe) { return probe.HasAt(0, "PK\3\4") || probe.HasAt(0, "PK\5\6"); }

const Format kZip = {.recognise = RecogniseArchive, .read = ReadArchive, .names = kZipNames};

}  // namespace tensormount
