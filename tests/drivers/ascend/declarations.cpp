// Checks our declarations against Huawei's headers: signatures, layouts and constants. If this
// file compiles, they agree. The program lists what the headers do not cover.
// scripts/check-ascend-headers builds and runs it.

#include "support/declarations.h"

#include <acl/acl.h>
#include <aclnn_types.h>

#include <cstdio>

#include "drivers/ascend/api/aclnn.h"

/// Enumerators are checked in a switch, so that the compiler reports one that is left out.
#define SAME_CASE(ours, theirs) \
  case ours: SAME_VALUE(ours, theirs); break

namespace devhal::detail {

using namespace ascend;

SAME_TYPE(acl::Result, aclError);
SAME_TYPE(acl::Context, aclrtContext);
SAME_TYPE(acl::Stream, aclrtStream);
SAME_TYPE(acl::Event, aclrtEvent);
SAME_TYPE(acl::PhysicalHandle, aclrtDrvMemHandle);
SAME_TYPE(acl::CopyKind, aclrtMemcpyKind);
SAME_TYPE(acl::StreamStatus, aclrtStreamStatus);
SAME_TYPE(acl::EventStatus, aclrtEventRecordedStatus);
SAME_TYPE(acl::MemoryKind, aclrtMemAttr);
SAME_TYPE(acl::Policy, aclrtMemMallocPolicy);
SAME_TYPE(acl::Granularity, aclrtMemGranularityOptions);
SAME_TYPE(acl::EventKind, std::uint32_t);
SAME_TYPE(acl::PhysicalProperties, aclrtPhysicalMemProp);
SAME_TYPE(aclnn::Tensor, aclTensor*);
SAME_TYPE(aclnn::Scalar, aclScalar*);
SAME_TYPE(aclnn::IntArray, aclIntArray*);
SAME_TYPE(aclnn::Executor, aclOpExecutor*);
SAME_TYPE(aclnn::DataType, aclDataType);
SAME_TYPE(aclnn::Format, aclFormat);

}  // namespace devhal::detail

namespace devhal::detail::ascend::acl {

DEVHAL_ACL_FUNCTIONS(SAME_FUNCTION)
SAME_FUNCTION(aclGetRecentErrMsg)
SAME_FUNCTION(aclrtGetSocName)

SAME_FIELD(PhysicalProperties, handle_type, handleType);
SAME_FIELD(PhysicalProperties, allocation_type, allocationType);
SAME_FIELD(PhysicalProperties, kind, memAttr);
SAME_FIELD(PhysicalProperties, device, location.id);
SAME_FIELD(PhysicalProperties, location_type, location.type);
SAME_FIELD(PhysicalProperties, reserved, reserve);

SAME_VALUE(PhysicalProperties{}.handle_type, ACL_MEM_HANDLE_TYPE_NONE);
SAME_VALUE(PhysicalProperties{}.allocation_type, ACL_MEM_ALLOCATION_TYPE_PINNED);
SAME_VALUE(PhysicalProperties{}.location_type, ACL_MEM_LOCATION_TYPE_DEVICE);
SAME_VALUE(kStreamFastLaunch, ACL_STREAM_FAST_LAUNCH);
SAME_VALUE(kStopOnFailure, ACL_STOP_ON_FAILURE);
SAME_VALUE(kReserveHugePages, HUGE_PAGE_TYPE);

void check(Result value) {
  switch (value) {
    SAME_CASE(Result::success, ACL_SUCCESS);
    SAME_CASE(Result::repeat_initialize, ACL_ERROR_REPEAT_INITIALIZE);
    SAME_CASE(Result::bad_argument, ACL_ERROR_RT_PARAM_INVALID);
    SAME_CASE(Result::no_context, ACL_ERROR_RT_CONTEXT_NULL);
    SAME_CASE(Result::task_timeout, ACL_ERROR_RT_TASK_TIMEOUT);
    SAME_CASE(Result::device_aborted, ACL_ERROR_RT_DEVICE_TASK_ABORT);
    SAME_CASE(Result::stream_aborted, ACL_ERROR_RT_STREAM_ABORT);
    SAME_CASE(Result::unsupported, ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
    SAME_CASE(Result::out_of_memory, ACL_ERROR_RT_MEMORY_ALLOCATION);
    SAME_CASE(Result::no_device, ACL_ERROR_RT_NO_DEVICE);
    SAME_CASE(Result::out_of_events, ACL_ERROR_RT_NO_EVENT_RESOURCE);
    SAME_CASE(Result::out_of_streams, ACL_ERROR_RT_NO_STREAM_RESOURCE);
    SAME_CASE(Result::lost_heartbeat, ACL_ERROR_RT_LOST_HEARTBEAT);
    SAME_CASE(Result::model_failed, ACL_ERROR_RT_MODEL_EXECUTE);
    SAME_CASE(Result::dma_failed, ACL_ERROR_RT_SYS_DMA);
    SAME_CASE(Result::ai_cpu_exception, ACL_ERROR_RT_AICPU_EXCEPTION);
    SAME_CASE(Result::vector_core_timeout, ACL_ERROR_RT_VECTOR_CORE_TIMEOUT);
    SAME_CASE(Result::vector_core_trap, ACL_ERROR_RT_VECTOR_CORE_TRAP_EXCEPTION);
    SAME_CASE(Result::ai_core_bad_read, ACL_ERROR_RT_AICORE_TRAP_READ_OVERFLOW);
    SAME_CASE(Result::vector_core_bad_write, ACL_ERROR_RT_VECTOR_CORE_TRAP_WRITE_OVERFLOW);
    SAME_CASE(Result::scheduler_timeout, ACL_ERROR_RT_FFTS_PLUS_TIMEOUT);
    SAME_CASE(Result::scheduler_trap, ACL_ERROR_RT_FFTS_PLUS_TRAP_EXCEPTION);
    SAME_CASE(Result::memory_fault, ACL_ERROR_RT_DEVICE_MEM_ERROR);
    SAME_CASE(Result::remote_fault, ACL_ERROR_RT_SUSPECT_REMOTE_ERROR);
    case Result::no_kernel:
    case Result::no_opp_path:
    case Result::no_kernel_package: break;  // These are aclnn's.
  }
}

void check(CopyKind value) {
  switch (value) {
    SAME_CASE(CopyKind::host_to_device, ACL_MEMCPY_HOST_TO_DEVICE);
    SAME_CASE(CopyKind::device_to_host, ACL_MEMCPY_DEVICE_TO_HOST);
    SAME_CASE(CopyKind::on_device, ACL_MEMCPY_DEVICE_TO_DEVICE);
  }
}

void check(StreamStatus value) {
  switch (value) {
    SAME_CASE(StreamStatus::complete, ACL_STREAM_STATUS_COMPLETE);
    SAME_CASE(StreamStatus::not_ready, ACL_STREAM_STATUS_NOT_READY);
  }
}

void check(EventStatus value) {
  switch (value) {
    SAME_CASE(EventStatus::complete, ACL_EVENT_RECORDED_STATUS_COMPLETE);
    SAME_CASE(EventStatus::not_ready, ACL_EVENT_RECORDED_STATUS_NOT_READY);
  }
}

void check(MemoryKind value) {
  switch (value) {
    SAME_CASE(MemoryKind::hbm, ACL_HBM_MEM);
    SAME_CASE(MemoryKind::hbm_huge, ACL_HBM_MEM_HUGE);
  }
}

void check(Policy value) {
  switch (value) { SAME_CASE(Policy::huge_first, ACL_MEM_MALLOC_HUGE_FIRST); }
}

void check(Granularity value) {
  switch (value) { SAME_CASE(Granularity::recommended, ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED); }
}

void check(EventKind value) {
  switch (value) {
    SAME_CASE(EventKind::waitable, ACL_EVENT_SYNC);
    SAME_CASE(EventKind::progress, ACL_EVENT_CAPTURE_STREAM_PROGRESS);
    SAME_CASE(EventKind::timed, ACL_EVENT_TIME_LINE);
  }
}

}  // namespace devhal::detail::ascend::acl

namespace devhal::detail::ascend::aclnn {

// For aclnn the wheel has no prototypes, only the types of the pointers that torch_npu calls.
#define SAME_POINTER(symbol, theirs) \
  static_assert(std::is_same_v<Their<decltype(Api::symbol.attempt)>, theirs>, #symbol);
#define SAME_SECOND_PHASE(symbol, ...) SAME_POINTER(symbol.run, OpApiFunc)

/// Our handles do not tell const from mutable.
template <class T>
auto without_const(int (*)(const T*)) -> int (*)(T*);

SAME_POINTER(aclCreateTensor, _aclCreateTensor)
SAME_POINTER(aclCreateScalar, _aclCreateScalar)
SAME_POINTER(aclCreateIntArray, _aclCreateIntArray)
SAME_POINTER(aclDestroyTensor, decltype(without_const(_aclDestroyTensor{})))
SAME_POINTER(aclDestroyScalar, decltype(without_const(_aclDestroyScalar{})))
SAME_POINTER(aclDestroyIntArray, decltype(without_const(_aclDestroyIntArray{})))
DEVHAL_ACLNN_OPERATORS(SAME_SECOND_PHASE)

void check(DataType value) {
  switch (value) {
    SAME_CASE(DataType::float32, ACL_FLOAT);
    SAME_CASE(DataType::float16, ACL_FLOAT16);
    SAME_CASE(DataType::int8, ACL_INT8);
    SAME_CASE(DataType::int32, ACL_INT32);
    SAME_CASE(DataType::uint8, ACL_UINT8);
    SAME_CASE(DataType::int16, ACL_INT16);
    SAME_CASE(DataType::int64, ACL_INT64);
    SAME_CASE(DataType::float64, ACL_DOUBLE);
    SAME_CASE(DataType::bool_, ACL_BOOL);
    SAME_CASE(DataType::bfloat16, ACL_BF16);
  }
}

void check(Format value) {
  switch (value) { SAME_CASE(Format::plain, ACL_FORMAT_ND); }
}

}  // namespace devhal::detail::ascend::aclnn

int main() {
#define FIRST_PHASE(symbol, ...) "  " #symbol "GetWorkspaceSize\n"
  std::puts("Our Ascend declarations agree with Huawei's headers, which lack these:");
  std::fputs(DEVHAL_ACLNN_OPERATORS(FIRST_PHASE), stdout);
  std::puts(
      "  aclSetAclOpExecutorRepeatable, aclDestroyAclOpExecutor\n"
      "  Result::no_kernel, Result::no_opp_path, Result::no_kernel_package\n"
      "  kKeepDType, kMostAxes, kMostMatmulAxes, kAlignment");
}
