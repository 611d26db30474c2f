// Has NVIDIA's own NVRTC compile a file, and prints its log if it refuses. This is a program, so
// that the real library never shares a process with the stand-in of the same name.
// Usage: cuda_real_nvrtc FILE OPTION...

#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdio>
#include <fstream>
#include <sstream>
#include <string>

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  void* library = dlopen("libnvrtc.so.13", RTLD_LAZY);
  if (library == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    return 2;
  }
  const std::string source = (std::ostringstream() << std::ifstream(argv[1]).rdbuf()).str();
  nvrtcProgram program = nullptr;
  REAL(nvrtcCreateProgram)(&program, source.c_str(), "devhal.cu", 0, nullptr, nullptr);
  if (REAL(nvrtcCompileProgram)(program, argc - 2, argv + 2) == NVRTC_SUCCESS) return 0;
  std::size_t size = 0;
  REAL(nvrtcGetProgramLogSize)(program, &size);
  std::string log(size, '\0');
  REAL(nvrtcGetProgramLog)(program, log.data());
  std::fputs(log.c_str(), stderr);
  return 1;
}
