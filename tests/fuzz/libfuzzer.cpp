// libFuzzer's entry points. FUZZ_TARGET names the target; without it, the names are printed.
// The target's seeds are written to the folder FUZZ_SEEDS, if that is set.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "fuzz/target.h"

namespace {

devhal::fuzz::Target chosen;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* const name = std::getenv("FUZZ_TARGET");
  for (const auto& target : devhal::fuzz::all_targets()) {
    if (name == nullptr) std::puts(target.name);
    if (name != nullptr && std::string_view(name) == target.name) chosen = target;
  }
  if (name == nullptr) std::exit(0);
  devhal::fuzz::require(chosen.run != nullptr, "FUZZ_TARGET names a target");
  if (const char* folder = std::getenv("FUZZ_SEEDS")) {
    for (std::size_t i = 0; i < chosen.seeds.size(); ++i) {
      std::ofstream(std::string(folder) + "/seed-" + std::to_string(i)) << chosen.seeds[i];
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  devhal::fuzz::feed(chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
