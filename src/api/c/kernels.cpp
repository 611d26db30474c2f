// Users' kernels.

#include "api/c/boundary.h"
#include "base/text.h"

using namespace devhal;
using namespace devhal::detail;
using namespace devhal::detail::c;

struct devhal_kernel {
  Kernel value;
};

namespace {

std::optional<std::string> source_of(const char* text) {
  if (text == nullptr) return {};
  return text;
}

Operand operand_of(const devhal_argument& argument, std::size_t index) {
  switch (argument.kind) {
    case DEVHAL_ARGUMENT_TENSOR:
      if (argument.value.tensor == nullptr) {
        throw ValueError(concat("the tensor of arguments[", index, "] is null"));
      }
      return argument.value.tensor->value;
    case DEVHAL_ARGUMENT_BOOL: return argument.value.integer != 0;
    case DEVHAL_ARGUMENT_INT: return argument.value.integer;
    case DEVHAL_ARGUMENT_UINT: return argument.value.unsigned_integer;
    case DEVHAL_ARGUMENT_FLOAT: return argument.value.real;
    default:
      throw ValueError(concat("the kind of arguments[", index, "] is ", argument.kind,
                              ", which is not a devhal_argument_kind"));
  }
}

LaunchShape launch_shape_of(devhal_launch_unit unit, std::int64_t count, const std::int64_t* grid,
                            const std::int64_t* block) {
  LaunchShape shape;
  switch (unit) {
    case DEVHAL_ITEMS: shape.items = count; break;
    case DEVHAL_GROUPS: shape.groups = count; break;
    case DEVHAL_GRID_ONLY: break;
    default: throw ValueError(concat(unit, " is not a devhal_launch_unit"));
  }
  if (grid != nullptr) shape.grid = Dim3{grid[0], grid[1], grid[2]};
  if (block != nullptr) shape.block = Dim3{block[0], block[1], block[2]};
  return shape;
}

}  // namespace

devhal_status devhal_kernel_create(const char* signature, const char* body, const char* header,
                                   const char* cpu, const char* cuda, const char* opencl,
                                   devhal_kernel** kernel) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(signature, kernel);
    *kernel = new devhal_kernel{
        Kernel(signature, source_of(body),
               {or_empty(header), source_of(cpu), source_of(cuda), source_of(opencl)})};
  });
}

devhal_status devhal_kernel_free(devhal_kernel* kernel) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(kernel);
    delete kernel;
  });
}

devhal_status devhal_kernel_name(const devhal_kernel* kernel, const char** name) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(kernel, name);
    *name = kernel->value.name().c_str();
  });
}

devhal_status devhal_kernel_call(const devhal_stream* stream, const devhal_kernel* kernel,
                                 const devhal_argument* arguments, std::size_t argument_count,
                                 devhal_launch_unit unit, std::int64_t count,
                                 const std::int64_t* grid, const std::int64_t* block) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, kernel);
    if (argument_count != 0) DEVHAL_REQUIRE(arguments);
    std::vector<Operand> operands;
    operands.reserve(argument_count);
    for (std::size_t i = 0; i < argument_count; ++i)
      operands.push_back(operand_of(arguments[i], i));
    kernel->value(operands, launch_shape_of(unit, count, grid, block), stream->value);
  });
}
