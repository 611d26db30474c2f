// NVRTC. It checks the options. For built-in ops it only notes which kernels the source defines.
// The image of a user's kernel also has its code for the host, on a second line.

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#include <algorithm>
#include <cstring>
#include <sstream>

#include "standins/cuda/state.h"
#include "standins/cuda/user_code.h"

using namespace standin;
using namespace standin::cuda;

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  std::string source;
  std::string log = "the stand-in has nothing to say";
  std::string cubin = {}, ptx = {};
  Counted counted{"program"};
};

namespace {

Handles<_nvrtcProgram>& programs() { return the<Handles<_nvrtcProgram>>(); }

int version() { return static_cast<int>(setting("NVRTC_VERSION", 13000)); }

std::vector<int> architectures() {
  if (version() < 12080) return {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90};
  if (version() < 13000) return {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 120};
  return {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
}

nvrtcResult call(const char* name, const std::function<void()>& body) {
  return static_cast<nvrtcResult>(enter(name, NVRTC_ERROR_INVALID_INPUT, body));
}

/// "devhal_add_int8_int8" for each line "DEVHAL_KERNEL(add, int8, int8)".
std::string kernel_names(const std::string& source) {
  constexpr std::string_view kMacro = "DEVHAL_KERNEL(";
  std::string names;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(kMacro)) continue;
    std::erase(line, ' ');
    std::ranges::replace(line, ',', '_');
    names += " devhal_" + line.substr(kMacro.size(), line.find(')') - kMacro.size());
  }
  return names;
}

/// For a user's kernel: what follows the names in its image. Throws if a compiler refuses it.
std::string user_part(_nvrtcProgram& program, const std::vector<std::string>& options) {
  const std::string symbol = user_symbol(program.source);
  if (symbol.empty()) return "";
  const UserCode code = [&] {
    const Unlocked slow;
    return compile_user_code(program.source, options);
  }();
  program.log = code.log;
  refuse_unless(!code.library.empty(), NVRTC_ERROR_COMPILATION);
  return " " + symbol + "\n" + code.library;
}

size_t size_of(const std::string& text) { return text.empty() ? 0 : text.size() + 1; }
void copy_out(const std::string& text, char* to) { std::memcpy(to, text.c_str(), size_of(text)); }

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR unknown";
}

nvrtcResult nvrtcVersion(int* major, int* minor) {
  return call(__func__, [&] {
    *major = version() / 1000;
    *minor = version() % 1000 / 10;
  });
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  return call(__func__, [&] { *count = static_cast<int>(architectures().size()); });
}

nvrtcResult nvrtcGetSupportedArchs(int* list) {
  return call(__func__, [&] { std::ranges::copy(architectures(), list); });
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int count,
                               const char* const* headers, const char* const* names) {
  return call(__func__, [&] {
    require(count == 0 || (count > 0 && headers != nullptr && names != nullptr), "no headers");
    *program = programs().add(std::unique_ptr<_nvrtcProgram>(new _nvrtcProgram{source}));
  });
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  return call(__func__, [&] { programs().destroy(*program); });
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram handle, int count, const char* const* options) {
  return call(__func__, [&] {
    _nvrtcProgram& program = programs()[handle];
    const std::vector<std::string> all(options, options + count);
    for (const std::string& option : all) {
      if (option == "--std=c++17" || option == "--device-as-default-execution-space" ||
          option == "--disable-warnings")
        continue;
      const bool real = option.starts_with("--gpu-architecture=sm_");
      require(real || option.starts_with("--gpu-architecture=compute_"), "an unknown option");
      const int architecture = std::stoi(option.substr(option.rfind('_') + 1));
      refuse_unless(std::ranges::count(architectures(), architecture) == 1,
                    NVRTC_ERROR_INVALID_OPTION);
      const std::string rest = std::to_string(architecture) + " " + std::to_string(version()) +
                               kernel_names(program.source) + user_part(program, all);
      program.ptx = "stand-in ptx " + rest;
      if (real) program.cubin = "stand-in cubin " + rest;
    }
  });
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return call(__func__, [&] { *size = size_of(programs()[program].log); });
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return call(__func__, [&] { copy_out(programs()[program].log, log); });
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return call(__func__, [&] { *size = size_of(programs()[program].cubin); });
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return call(__func__, [&] { copy_out(programs()[program].cubin, cubin); });
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return call(__func__, [&] { *size = size_of(programs()[program].ptx); });
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) {
  return call(__func__, [&] { copy_out(programs()[program].ptx, ptx); });
}
