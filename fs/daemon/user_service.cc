#include "daemon/user_service.h"

#include <fcntl.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/system.h"
#include "output/disk.h"

namespace tensormount {
namespace {

// Ignores XDG_CONFIG_HOME, which may be set in the user's shell but not for systemd.
Path UnitFolder() { return WithParentResolved(HomeFolder() / ".config/systemd/user/."); }

// Quotes a word as systemd.syntax(7) requires. "$" is doubled only in arguments, since systemd does not expand
// variables in the program's path.
std::string UnitWord(const std::string& word, bool is_argument) {
  std::string quoted = "\"";
  for (const char c : word) {
    if (c == '%' || (c == '$' && is_argument)) quoted += c;
    const bool is_plain = static_cast<uint8_t>(c) >= ' ' && static_cast<uint8_t>(c) <= '~' && c != '"' && c != '\\';
    quoted += is_plain ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
  }
  return quoted + "\"";
}

std::string CommandLine(const std::vector<std::string>& command) {
  std::vector<std::string> words;
  for (const std::string& word : command) words.push_back(UnitWord(word, !words.empty()));
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace

UserService::UserService(const std::string& name)
    : unit_(UnitFolder() / (name + ".service")),
      wanted_(unit_.parent_path() / "default.target.wants" / unit_.filename()) {}

void UserService::Enable(const std::string& description, const std::vector<std::string>& start,
                         const std::vector<std::string>& stop) const {
  disk::CreateFolders(wanted_.parent_path(), 0777);
  File file(unit_.native() + ".new", O_WRONLY | O_CREAT | O_TRUNC);
  // The disk that the command needs may not be mounted yet at login, and a user unit cannot wait for a system mount. So
  // the unit restarts on failure until the command succeeds.
  file.Write(
      AsBytes(fmt::format("[Unit]\nDescription={}\nStartLimitIntervalSec=0\n\n"
                          "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart={}\nExecStop={}\n"
                          "KillMode=process\nRestart=on-failure\nRestartSec=5\n\n"
                          "[Install]\nWantedBy=default.target\n",
                          description, CommandLine(start), CommandLine(stop))));
  file.Sync();
  file.Close();
  disk::Rename(file.name(), unit_);
  disk::RemoveFile(wanted_);
  disk::CreateLink(unit_, wanted_);
}

void UserService::Disable() const {
  disk::RemoveFile(wanted_);
  disk::RemoveFile(unit_);
}

}  // namespace tensormount
