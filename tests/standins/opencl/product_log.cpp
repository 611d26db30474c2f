// A layer for the OpenCL loader that changes nothing. It adds a line to the file that PRODUCT_LOG
// names for each product that CLBlast launches, so that a test can tell them from devhal's own.

#include <array>
#include <cstdlib>
#include <fstream>
#include <string_view>

#include "layer.h"

namespace {

using strict::next;

template <class... Arguments>
cl_int run_kernel(cl_command_queue queue, cl_kernel kernel, Arguments... arguments) {
  std::array<char, 256> name{};
  next->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, name.size(), name.data(), nullptr);
  const char* path = std::getenv("PRODUCT_LOG");
  if (path != nullptr && std::string_view(name.data()).starts_with("Xgemm")) {
    std::ofstream(path, std::ios::app) << name.data() << '\n';
  }
  return next->clEnqueueNDRangeKernel(queue, kernel, arguments...);
}

}  // namespace

void strict::override_calls(cl_icd_dispatch& own) { own.clEnqueueNDRangeKernel = run_kernel; }
