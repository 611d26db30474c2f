// Checks our declarations against NVIDIA's headers: signatures, layouts and constants. If this
// file compiles, they agree.

#include "support/declarations.h"

#include "drivers/cuda/api/cublas.h"
#include "drivers/cuda/api/driver.h"
#include "drivers/cuda/api/nvml.h"
#include "drivers/cuda/api/nvrtc.h"

// With this, each symbol of the library is declared under its own name.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(bugprone-reserved-identifier)
#include <cuda.h>
#undef __CUDA_API_VERSION_INTERNAL
#include <cublas_v2.h>
#include <nvrtc.h>
#if __has_include(<nvml.h>)
#include <nvml.h>
#endif

namespace devhal::detail {

using namespace cuda;

// NOLINTBEGIN(bugprone-sizeof-expression)
SAME_TYPE(cu::Result, CUresult);
SAME_TYPE(cu::Attribute, CUdevice_attribute);
SAME_TYPE(cu::CaptureStatus, CUstreamCaptureStatus);
SAME_TYPE(cu::CaptureMode, CUstreamCaptureMode);
SAME_TYPE(cu::HandleType, CUmemAllocationHandleType);
SAME_TYPE(cu::Granularity, CUmemAllocationGranularity_flags);
SAME_TYPE(cu::Context, CUcontext);
SAME_TYPE(cu::Stream, CUstream);
SAME_TYPE(cu::Event, CUevent);
SAME_TYPE(cu::Module, CUmodule);
SAME_TYPE(cu::Kernel, CUfunction);
SAME_TYPE(cu::Graph, CUgraph);
SAME_TYPE(cu::GraphExec, CUgraphExec);
SAME_TYPE(cu::Location, CUmemLocation);
SAME_TYPE(cu::AllocationProperties, CUmemAllocationProp);
SAME_TYPE(cu::AllocationFlags, decltype(CUmemAllocationProp::allocFlags));
SAME_TYPE(cu::AccessDescription, CUmemAccessDesc);
SAME_TYPE(nvrtc::Result, nvrtcResult);
SAME_TYPE(nvrtc::Program, nvrtcProgram);
SAME_TYPE(cublas::Result, cublasStatus_t);
SAME_TYPE(cublas::Operation, cublasOperation_t);
SAME_TYPE(cublas::Math, cublasMath_t);
SAME_TYPE(cublas::DataType, cudaDataType);
SAME_TYPE(cublas::ComputeType, cublasComputeType_t);
SAME_TYPE(cublas::Algorithm, cublasGemmAlgo_t);
SAME_TYPE(cublas::Handle, cublasHandle_t);
#ifdef NVML_API_VERSION
SAME_TYPE(nvml::Result, nvmlReturn_t);
SAME_TYPE(nvml::Device, nvmlDevice_t);
#endif
// NOLINTEND(bugprone-sizeof-expression)

}  // namespace devhal::detail

namespace devhal::detail::cuda {

namespace cu {

SAME_FUNCTION(cuDriverGetVersion)
DEVHAL_CUDA_FUNCTIONS(SAME_FUNCTION)

SAME_FIELD(Location, type, type);
SAME_FIELD(Location, id, id);
SAME_FIELD(AllocationProperties, type, type);
SAME_FIELD(AllocationProperties, handle_types, requestedHandleTypes);
SAME_FIELD(AllocationProperties, location, location);
SAME_FIELD(AllocationProperties, win32_metadata, win32HandleMetaData);
SAME_FIELD(AllocationProperties, flags, allocFlags);
SAME_FIELD(AllocationFlags, rdma_capable, gpuDirectRDMACapable);
SAME_FIELD(AccessDescription, location, location);
SAME_FIELD(AccessDescription, flags, flags);

SAME_VALUE(Location{}.type, CU_MEM_LOCATION_TYPE_DEVICE);
SAME_VALUE(AllocationProperties{}.type, CU_MEM_ALLOCATION_TYPE_PINNED);
SAME_VALUE(AllocationProperties{}.handle_types, CU_MEM_HANDLE_TYPE_NONE);
SAME_VALUE(AccessDescription{}.flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
SAME_VALUE(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
SAME_VALUE(kEventDisableTiming, CU_EVENT_DISABLE_TIMING);
SAME_VALUE(kHostAllocPortable, CU_MEMHOSTALLOC_PORTABLE);
SAME_VALUE(CaptureStatus::none, CU_STREAM_CAPTURE_STATUS_NONE);
SAME_VALUE(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(Granularity::minimum, CU_MEM_ALLOC_GRANULARITY_MINIMUM);

// These two are casts, which are no constants until the type is out of the way.
#define CUstream std::size_t
SAME_VALUE(kLegacyStream, CU_STREAM_LEGACY);
SAME_VALUE(kPerThreadStream, CU_STREAM_PER_THREAD);
#undef CUstream

SAME_VALUE(Attribute::warp_size, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
SAME_VALUE(Attribute::multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME_VALUE(Attribute::integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED);
SAME_VALUE(Attribute::capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_VALUE(Attribute::capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME_VALUE(Attribute::multi_gpu_board, CU_DEVICE_ATTRIBUTE_MULTI_GPU_BOARD);
SAME_VALUE(HandleType::file_descriptor, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
SAME_VALUE(Attribute::file_descriptors,
           CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
SAME_VALUE(Attribute::rdma_with_virtual_memory,
           CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
SAME_VALUE(Attribute::virtual_memory, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);

SAME_VALUE(Result::success, CUDA_SUCCESS);
SAME_VALUE(Result::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(Result::not_initialized, CUDA_ERROR_NOT_INITIALIZED);
SAME_VALUE(Result::stub_library, CUDA_ERROR_STUB_LIBRARY);
SAME_VALUE(Result::device_unavailable, CUDA_ERROR_DEVICE_UNAVAILABLE);
SAME_VALUE(Result::no_device, CUDA_ERROR_NO_DEVICE);
SAME_VALUE(Result::ecc_uncorrectable, CUDA_ERROR_ECC_UNCORRECTABLE);
SAME_VALUE(Result::nvlink_uncorrectable, CUDA_ERROR_NVLINK_UNCORRECTABLE);
SAME_VALUE(Result::unsupported_ptx_version, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
SAME_VALUE(Result::not_ready, CUDA_ERROR_NOT_READY);
SAME_VALUE(Result::illegal_address, CUDA_ERROR_ILLEGAL_ADDRESS);
SAME_VALUE(Result::launch_timeout, CUDA_ERROR_LAUNCH_TIMEOUT);
SAME_VALUE(Result::context_is_destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED);
SAME_VALUE(Result::failed_assert, CUDA_ERROR_ASSERT);
SAME_VALUE(Result::hardware_stack_error, CUDA_ERROR_HARDWARE_STACK_ERROR);
SAME_VALUE(Result::illegal_instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION);
SAME_VALUE(Result::misaligned_address, CUDA_ERROR_MISALIGNED_ADDRESS);
SAME_VALUE(Result::invalid_address_space, CUDA_ERROR_INVALID_ADDRESS_SPACE);
SAME_VALUE(Result::invalid_pc, CUDA_ERROR_INVALID_PC);
SAME_VALUE(Result::launch_failed, CUDA_ERROR_LAUNCH_FAILED);
SAME_VALUE(Result::system_not_ready, CUDA_ERROR_SYSTEM_NOT_READY);
SAME_VALUE(Result::system_driver_mismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
SAME_VALUE(Result::compat_not_supported, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE);
SAME_VALUE(Result::mps_client_terminated, CUDA_ERROR_MPS_CLIENT_TERMINATED);
SAME_VALUE(Result::stream_capture_unsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
SAME_VALUE(Result::stream_capture_implicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
SAME_VALUE(Result::external_device, CUDA_ERROR_EXTERNAL_DEVICE);
#if CUDA_VERSION >= 13000
SAME_VALUE(Result::contained, CUDA_ERROR_CONTAINED);
SAME_VALUE(Result::tensor_memory_leak, CUDA_ERROR_TENSOR_MEMORY_LEAK);
#endif

}  // namespace cu

namespace nvrtc {
DEVHAL_NVRTC_FUNCTIONS(SAME_FUNCTION)
SAME_VALUE(Result::success, NVRTC_SUCCESS);
}  // namespace nvrtc

namespace cublas {
DEVHAL_CUBLAS_FUNCTIONS(SAME_FUNCTION)
static_assert(
    std::is_same_v<Their<decltype(Api::cublasGetStatusName)>, decltype(&::cublasGetStatusName)>);
SAME_VALUE(Result::success, CUBLAS_STATUS_SUCCESS);
SAME_VALUE(Result::not_initialized, CUBLAS_STATUS_NOT_INITIALIZED);
SAME_VALUE(Result::alloc_failed, CUBLAS_STATUS_ALLOC_FAILED);
SAME_VALUE(Operation::none, CUBLAS_OP_N);
SAME_VALUE(Operation::transpose, CUBLAS_OP_T);
SAME_VALUE(Math::full_precision_reduction, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
SAME_VALUE(DataType::float16, CUDA_R_16F);
SAME_VALUE(DataType::bfloat16, CUDA_R_16BF);
SAME_VALUE(DataType::float32, CUDA_R_32F);
SAME_VALUE(DataType::float64, CUDA_R_64F);
SAME_VALUE(ComputeType::float32, CUBLAS_COMPUTE_32F);
SAME_VALUE(ComputeType::tf32, CUBLAS_COMPUTE_32F_FAST_TF32);
SAME_VALUE(ComputeType::float64, CUBLAS_COMPUTE_64F);
SAME_VALUE(Algorithm::heuristic, CUBLAS_GEMM_DEFAULT);
}  // namespace cublas

#ifdef NVML_API_VERSION
namespace nvml {
DEVHAL_NVML_FUNCTIONS(SAME_FUNCTION)
SAME_VALUE(Result::success, NVML_SUCCESS);
SAME_VALUE(kUuidBytes, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
}  // namespace nvml
#endif

}  // namespace devhal::detail::cuda
