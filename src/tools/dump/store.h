#pragma once

#include <string>

// The folders that dumps go into, and the limits on their number. Any thread may call.

namespace devhal::detail {

inline constexpr const char* kManifestName = "dump.json";

/// Sets the folder above all dumps, and renews the allowance if that is a change. With an empty
/// path there are no dumps.
void set_dump_root(const std::string& path);

struct DumpPermit {
  bool enabled = false;
  std::string root;  ///< Empty if the process has used up its allowance for now.
};

/// Asks for one dump. A burst of failures gets a few, and then one every so often.
DumpPermit permit_dump();

/// Makes a private folder for a dump, after removing the user's oldest if they have too many.
/// Throws std::system_error.
std::string make_dump_folder(const std::string& root);
/// Removes the files that a dump has, and then its folder if that leaves it empty.
void remove_dump(const std::string& folder);

}  // namespace devhal::detail
