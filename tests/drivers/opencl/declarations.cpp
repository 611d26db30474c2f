// Checks our declarations against Khronos's and CLBlast's headers: signatures, layouts and
// constants. If this file compiles, they agree.

#include "support/declarations.h"

#include "drivers/opencl/api/clblast.h"

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <clblast_c.h>

// Khronos's integers carry an alignment, which is their natural one.
#pragma GCC diagnostic ignored "-Wignored-attributes"

namespace devhal::detail {

using namespace opencl;

// NOLINTBEGIN(bugprone-sizeof-expression)
SAME_TYPE(cl::Result, cl_int);
SAME_TYPE(cl::Platform, cl_platform_id);
SAME_TYPE(cl::Device, cl_device_id);
SAME_TYPE(cl::Context, cl_context);
SAME_TYPE(cl::Queue, cl_command_queue);
SAME_TYPE(cl::Memory, cl_mem);
SAME_TYPE(cl::Program, cl_program);
SAME_TYPE(cl::Kernel, cl_kernel);
SAME_TYPE(cl::Event, cl_event);
SAME_TYPE(cl::BufferRegion, cl_buffer_region);
SAME_TYPE(clblast::Result, CLBlastStatusCode);
SAME_TYPE(clblast::Layout, CLBlastLayout);
SAME_TYPE(clblast::Transpose, CLBlastTranspose);
// NOLINTEND(bugprone-sizeof-expression)

namespace opencl::cl {
#define SAME_CONSTANT(ours, theirs, value) SAME_VALUE(ours, theirs);
#define SAME_ERROR(name, value) SAME_VALUE(name, value);
DEVHAL_CL_FUNCTIONS(SAME_FUNCTION)
DEVHAL_CL_MAKERS(SAME_FUNCTION)
DEVHAL_CL_CONSTANTS(SAME_CONSTANT)
DEVHAL_CL_ERRORS(SAME_ERROR)
SAME_FIELD(BufferRegion, origin, origin);
SAME_FIELD(BufferRegion, size, size);
SAME_VALUE(Result::success, CL_SUCCESS);
SAME_VALUE(Result::device_not_available, CL_DEVICE_NOT_AVAILABLE);
SAME_VALUE(Result::allocation_failure, CL_MEM_OBJECT_ALLOCATION_FAILURE);
SAME_VALUE(Result::out_of_resources, CL_OUT_OF_RESOURCES);
SAME_VALUE(Result::out_of_host_memory, CL_OUT_OF_HOST_MEMORY);
SAME_VALUE(Result::invalid_buffer_size, CL_INVALID_BUFFER_SIZE);
}  // namespace opencl::cl

namespace opencl::clblast {
DEVHAL_CLBLAST_FUNCTIONS(SAME_FUNCTION)
SAME_VALUE(Result::success, CLBlastSuccess);
SAME_VALUE(Layout::row_major, CLBlastLayoutRowMajor);
SAME_VALUE(Transpose::no, CLBlastTransposeNo);
SAME_VALUE(Transpose::yes, CLBlastTransposeYes);
}  // namespace opencl::clblast

}  // namespace devhal::detail
