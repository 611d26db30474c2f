#include "drivers/cuda/compiler.h"

#include <algorithm>
#include <memory>

#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/kernel_text.h"
#include "drivers/common/signals.h"
#include "drivers/cuda/api/toolkit.h"

namespace devhal::detail::cuda {

std::span<const SourceFile> kernel_source();  // The build writes it.

namespace {

constexpr const char* kStandard = "--std=c++17";

const char* spelled(DType dtype) { return dtype == DType::bool_ ? "boolean" : name(dtype); }

template <class Size, class Get>
std::string fetch(nvrtc::Program program, const Size& get_size, const Get& get) {
  std::size_t size = 0;
  get_size(program, &size);
  std::string result(size, '\0');
  get(program, result.data());
  return result;
}

}  // namespace

std::string KernelId::symbol() const {
  return concat("devhal_", name(op), "_", spelled(out), "_", spelled(in));
}

std::string KernelId::definition() const {
  return concat("DEVHAL_KERNEL(", name(op), ", ", spelled(out), ", ", spelled(in), ")\n");
}

Compiler::Compiler(const Library& nvrtc) : api_(nvrtc::bind(nvrtc)) {
  int major = 0;
  int minor = 0;
  api_.nvrtcVersion(&major, &minor);
  version_ = concat(major, ".", minor);
  int count = 0;
  api_.nvrtcGetNumSupportedArchs(&count);
  capabilities_.resize(count);
  api_.nvrtcGetSupportedArchs(capabilities_.data());

  std::string inputs = concat(nvrtc.path(), version_, kStandard);
  for (const SourceFile& file : kernel_source()) inputs += file.text;
  identity_ = fingerprint(inputs);
}

const Compiler& Compiler::installed() {
  static const auto* const compiler = new Compiler(open_toolkit_library(kNvrtc, cu::api().version));
  return *compiler;
}

std::string Compiler::target(int capability) const {
  const auto after = std::upper_bound(capabilities_.begin(), capabilities_.end(), capability);
  if (after == capabilities_.begin()) {
    throw DeviceError(concat("NVRTC ", version_, " cannot compile for a GPU as old as sm_",
                             capability, "; run `pip install 'devhal[cuda]'`, and set ",
                             "DEVHAL_CUDA_PATH to the folders of its CUDA 12 libraries"));
  }
  const int nearest = after[-1];
  return concat(nearest == capability ? "sm_" : "compute_", nearest);
}

Compiler::Output Compiler::run(const std::string& text, int capability,
                               std::vector<const char*> options) const {
  const std::string architecture = target(capability);
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const SourceFile& file : kernel_source()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtc::Program program = nullptr;
  api_.nvrtcCreateProgram(&program, text.c_str(), "devhal.cu", static_cast<int>(names.size()),
                          texts.data(), names.data());
  const std::unique_ptr<nvrtc::Program, decltype(api_.nvrtcDestroyProgram.attempt)> destroy(
      &program, api_.nvrtcDestroyProgram.attempt);

  const SignalGuard signals(reinterpret_cast<const void*>(api_.nvrtcCompileProgram.attempt));
  const std::string option = "--gpu-architecture=" + architecture;
  options.insert(options.end(), {kStandard, option.c_str()});
  if (api_.nvrtcCompileProgram.attempt(program, static_cast<int>(options.size()), options.data()) !=
      nvrtc::Result::success) {
    std::string log = fetch(program, api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog);
    std::erase(log, '\0');
    return {"", log};
  }
  return {architecture.starts_with("sm_")
              ? fetch(program, api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN)
              : fetch(program, api_.nvrtcGetPTXSize, api_.nvrtcGetPTX),
          ""};
}

std::string Compiler::compile(const std::string& definitions, int capability) const {
  Output output = run("#include \"entry.cuh\"\n" + definitions, capability, {});
  if (!output.image.empty()) return std::move(output.image);
  throw DeviceError(
      concat("NVRTC ", version_, " could not compile for ", target(capability), ": ", output.log));
}

std::string Compiler::image(const KernelSource& source, const std::string& text,
                            int capability) const {
  const std::string inputs = concat(target(capability), " ", identity_, "\n", text);
  if (std::optional<std::string> kept = cache_.read_for(inputs)) return *std::move(kept);
  // The header's functions are plain C, with no `__device__`.
  Output output =
      run(text, capability, {"--device-as-default-execution-space", "--disable-warnings"});
  if (output.image.empty()) refuse_source(source, "NVRTC " + version_, output.log);
  cache_.write_for(inputs, output.image);
  return std::move(output.image);
}

std::string Compiler::image(KernelId kernel, int capability) const {
  const std::string key = concat(kernel.symbol(), "-", target(capability), "-", identity_);
  if (std::optional<std::string> kept = cache_.read(key)) return *std::move(kept);
  std::string compiled = compile(kernel.definition(), capability);
  cache_.write(key, compiled);
  return compiled;
}

}  // namespace devhal::detail::cuda
