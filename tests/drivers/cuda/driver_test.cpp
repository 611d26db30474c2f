// The CUDA driver on the stand-in, and the stand-in's own strictness.

#include "drivers/cuda/driver.h"

#include <cuda.h>
#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <sstream>
#include <thread>

#include "conformance/rig.h"
#include "drivers/cuda/device_count.h"
#include "drivers/cuda/staging.h"
#include "standins/common/control.h"
#include "standins/common/gate.h"

namespace devhal::test {
namespace {

using detail::Address;
using detail::BuiltinOp;
using detail::CopyEnd;
using detail::Op;

constexpr std::size_t kPage = 2 << 20;

detail::Driver& driver() {
  static const std::unique_ptr<detail::Driver> instance = detail::cuda::make_driver();
  return *instance;
}

/// The calls that `step` makes, less those that only look after the thread's state.
std::string calls_of(const std::function<void()>& step) {
  standin_reset_calls();
  step();
  std::istringstream lines(standin_all_calls());
  std::string calls;
  for (std::string line; std::getline(lines, line);) {
    if (line.find("Current") != line.npos || line.find("CaptureMode") != line.npos) continue;
    calls += (calls.empty() ? "" : ", ") + line;
  }
  return calls;
}

std::string error_of(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_SAYS(text, part)                                      \
  do {                                                               \
    const std::string said = (text);                                 \
    EXPECT_NE(said.find(part), std::string::npos) << "in: " << said; \
  } while (false)

BuiltinOp placed(const Case& what, Address memory) {
  BuiltinOp kernel = what.kernel;
  kernel.out = memory;
  kernel.in = {memory + 4096, memory + 4096};
  return kernel;
}

CUstream native(detail::Queue& queue) { return reinterpret_cast<CUstream>(queue.native_handle()); }

/// Another library's use of a device on this thread.
class Neighbour {
 public:
  explicit Neighbour(int id) : id_(id) {
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, id);
    cuCtxPushCurrent(context);
  }
  ~Neighbour() {
    cuCtxPopCurrent(nullptr);
    cuDevicePrimaryCtxRelease(id_);
  }

  CUcontext context = nullptr;

 private:
  int id_;
};

class Cuda : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_STREQ(standin_claim_misuse(), "");
    for (const char* kind :
         {"context", "event", "module", "cublas", "program", "nvml", "reservation", "mapping",
          "physical", "pinned", "graph", "executable graph"}) {
      EXPECT_EQ(standin_live(kind), 0) << kind;
    }
    standin_set("PEER_ACCESS", 1);
  }

  const Case add = elementwise_case(Op::add, DType::float32, {64}, {64}, {64});
  const Case long_sum = sum_case(DType::float32, DType::float32, 1, 50'000, 1);
  const Case product = matmul_case(DType::float32, 4, 4, 4);
};

TEST_F(Cuda, VisibleDevicesAreCountedAsCudaCountsThem) {
  const std::vector<std::string> uuids = {"GPU-aa11", "GPU-aa22", "GPU-bb33"};
  const std::vector<std::pair<std::string, std::optional<int>>> counts = {
      {"", 0},
      {"2,0", 2},
      {" 1 , 2", 2},
      {"0,7,1", 1},
      {"-1", 0},
      {"1,-1,0", 1},
      {"0,0", 0},
      {"0,", 1},
      {"1x,2", 2},
      {"none", 0},
      {"GPU-aa1", 1},
      {"GPU-aa", 0},
      {"GPU-b,GPU-c", 1},
      {"MIG-1", {}},
      {"99999999999999999999", 0}};
  for (const auto& [visible, count] : counts) {
    EXPECT_EQ(detail::cuda::count_visible(visible, uuids), count) << visible;
  }
}

TEST_F(Cuda, AWarmOpIsOneLaunchAndOnlyAColdOneIsSlow) {
  Rig rig(driver());
  const Address memory = rig.allocate(kPage);
  const std::vector<std::pair<Case, std::string>> launches = {
      {add, "cuLaunchKernel 1"},
      {long_sum, "cuLaunchKernel 1"},
      {matmul_case(DType::int32, 4, 4, 4, 0, {2, 1}, {1, 3}), "cuLaunchKernel 1"},
      {product, "cublasGemmStridedBatchedEx_64 1"},
      {matmul_case(DType::float64, 2, 2, 2, 0, {9, 1}, {1, 2}), "cublasGemmStridedBatchedEx_64 2"}};
  for (const auto& [what, calls] : launches) {
    const BuiltinOp kernel = placed(what, memory);
    EXPECT_FALSE(rig.backend().is_quick(kernel));
    rig.queue().launch(kernel);
    EXPECT_TRUE(rig.backend().is_quick(kernel));
    EXPECT_EQ(calls_of([&] { rig.queue().launch(kernel); }), calls);
  }
  rig.finish();
  EXPECT_EQ(calls_of([&] { rig.queue().record(false); }), "cuEventRecord 1");
}

TEST_F(Cuda, StreamsTakeTheirPriorityAndInheritTheMemoryOfOneThatEnded) {
  Rig rig(driver());
  const Address memory = rig.allocate(kPage);
  const Neighbour neighbour(0);
  standin_reset_calls();
  for (const auto& [asked, given] : {std::pair{-2, -2}, {-100, -5}, {7, 0}}) {
    const auto queue = rig.backend().create_queue(asked);
    int priority = 1;
    cuStreamGetPriority(native(*queue), &priority);
    EXPECT_EQ(priority, given);
    queue->launch(placed(product, memory));
    await(*queue->record(false));
  }
  EXPECT_EQ(standin_calls("cuMemAlloc_v2"), 1);
  EXPECT_EQ(standin_calls("cuMemFree_v2"), 0);
}

TEST_F(Cuda, BusyStreamsShareNeitherAWorkspaceNorTheScratchOfSums) {
  Rig rig(driver());
  const Address memory = rig.allocate(2 * kPage);
  const auto other = rig.backend().create_queue(0);
  {
    const Gate gate(rig.queue());
    for (const Case& what : {product, long_sum, product}) {
      rig.queue().launch(placed(what, memory));
      other->launch(placed(what, memory + kPage));
    }
    await(*other->record(false));
  }
  rig.finish();
  EXPECT_EQ(standin_live("cublas"), 1);
  EXPECT_EQ(standin_live("physical"), 5);
}

TEST_F(Cuda, SumsAndProductsWorkWithNoMemoryToSpare) {
  Rig rig(driver());
  for (const Case& what : {long_sum, product}) {
    standin_inject("cuMemAlloc_v2", CUDA_ERROR_OUT_OF_MEMORY, 1, 100);
    const Bytes result = rig.run(what);
    standin_inject("cuMemAlloc_v2", 0, 0, 0);
    EXPECT_EQ(what.difference(result, what.expected()), "");
  }
}

TEST_F(Cuda, PageableCopiesOfAnySizeGoThroughTwoPinnedBuffers) {
  constexpr std::size_t kBuffer = detail::cuda::Staging::kBufferBytes;
  Rig rig(driver());
  for (const std::size_t size : {kBuffer - 1, kBuffer, kBuffer + 1, 4 * kBuffer + 5}) {
    const Bytes bytes = random_bytes(size, size);
    EXPECT_TRUE(same(rig.read(rig.upload(bytes), size), bytes)) << size;
  }
  EXPECT_EQ(standin_live("pinned"), 1);
}

TEST_F(Cuda, UploadsToABusyStreamReturnWithTheirSourceRead) {
  constexpr std::size_t kPiece = 100'000, kPieces = 38;  // Nearly both buffers.
  Rig rig(driver());
  const Bytes wanted = random_bytes(kPiece * kPieces, 1);
  const Address memory = rig.allocate(wanted.size());
  {
    const Gate gate(rig.queue());
    Bytes piece(kPiece);
    for (std::size_t at = 0; at < wanted.size(); at += kPiece) {
      std::memcpy(piece.data(), &wanted[at], kPiece);
      rig.queue().copy(rig.on_device(memory + at),
                       {detail::address_of(piece.data()), CopyEnd::Kind::pageable}, kPiece);
    }
    EXPECT_FALSE(rig.queue().idle());
  }
  EXPECT_TRUE(same(rig.read(memory, wanted.size()), wanted));
}

TEST_F(Cuda, ADownloadThatFailedAfterItWasQueuedDoesNotSpoilTheNextUpload) {
  Bytes spoiled(2 * detail::cuda::Staging::kBufferBytes);
  const Bytes wanted = random_bytes(256, 1);
  for (const int failing_piece : {1, 0}) {
    Rig rig(driver());
    const Address source = rig.allocate(spoiled.size()), target = rig.allocate(wanted.size());
    auto gate = std::make_unique<Gate>(rig.queue());
    standin_inject("cuEventRecord", CUDA_ERROR_UNKNOWN, failing_piece, 1);
    EXPECT_THROW(rig.queue().copy({detail::address_of(spoiled.data()), CopyEnd::Kind::pageable},
                                  rig.on_device(source), spoiled.size()),
                 DeviceError);
    standin_reset_calls();
    std::thread uploader([&] { rig.write(target, wanted); });
    while (standin_calls("cuEventQuery") + standin_calls("cuMemcpyAsync") == 0) {
      std::this_thread::yield();
    }
    gate.reset();
    uploader.join();
    EXPECT_TRUE(same(rig.read(target, wanted.size()), wanted)) << failing_piece;
  }
}

TEST_F(Cuda, AnUploadWaitsForABufferThatTheDeviceHasNotRead) {
  Rig rig(driver());
  const Bytes wanted = random_bytes(3 * detail::cuda::Staging::kBufferBytes, 1);
  const Address memory = rig.allocate(wanted.size());
  auto gate = std::make_unique<Gate>(rig.queue());
  standin_reset_calls();
  std::thread uploader([&] { rig.write(memory, wanted); });
  while (standin_calls("cuEventQuery") == 0) std::this_thread::yield();
  EXPECT_EQ(standin_calls("cuMemcpyAsync"), 2);
  gate.reset();
  uploader.join();
  EXPECT_TRUE(same(rig.read(memory, wanted.size()), wanted));
}

TEST_F(Cuda, APeerGetsAccessToPagesMappedBeforeAndAfterTheFirstCopyIfItCanReachThem) {
  for (const bool reachable : {true, false}) {
    standin_set("PEER_ACCESS", reachable);
    Rig source(driver(), 0), target(driver(), 1);
    detail::VirtualMemory& pages = *source.backend().memory().virtual_memory();
    const std::uintptr_t base = pages.reserve(3 * kPage);
    ASSERT_TRUE(pages.map(base, kPage));
    const Bytes bytes = random_bytes(1000, 1);
    source.write({base, 0}, bytes);
    const Address copy = target.allocate(bytes.size());
    target.queue().copy(target.on_device(copy), source.on_device({base, 0}), bytes.size());
    EXPECT_TRUE(same(target.read(copy, bytes.size()), bytes));

    const auto peer_has_access = [](std::uintptr_t address) {
      CUmemLocation peer{};
      peer.type = CU_MEM_LOCATION_TYPE_DEVICE;
      peer.id = 1;
      unsigned long long flags = 0;
      cuMemGetAccess(&flags, &peer, address);
      return flags != 0;
    };
    EXPECT_EQ(peer_has_access(base), reachable);
    ASSERT_EQ(pages.move(base, base + 2 * kPage, kPage), kPage);
    EXPECT_EQ(peer_has_access(base + 2 * kPage), reachable);
    pages.unmap(base + 2 * kPage, kPage);
    pages.unreserve(base, 3 * kPage);
  }
}

TEST_F(Cuda, APeerIsEnabledOnlyOnceItHasEveryPageAndAFailedAttemptIsRepeated) {
  for (const bool refused : {false, true}) {
    Rig source(driver(), 0), target(driver(), 1);
    detail::VirtualMemory& pages = *source.backend().memory().virtual_memory();
    const std::uintptr_t base = pages.reserve(kPage);
    ASSERT_TRUE(pages.map(base, kPage));
    const Address to = target.allocate(16);
    const auto copy = [&] {
      target.queue().copy(target.on_device(to), source.on_device({base, 0}), 16);
    };
    standin_reset_calls();
    standin_inject("cuDeviceCanAccessPeer", CUDA_ERROR_UNKNOWN, 0, 1);
    EXPECT_SAYS(error_of(copy), "cuDeviceCanAccessPeer");
    if (refused) standin_inject("cuMemSetAccess", CUDA_ERROR_INVALID_DEVICE, 0, 1);
    copy();
    target.finish();
    EXPECT_EQ(standin_calls("cuMemSetAccess"), 1);
    EXPECT_EQ(standin_calls("cuCtxEnablePeerAccess"), refused ? 1 : 2);
    pages.unmap(base, kPage);
    pages.unreserve(base, kPage);
  }
}

TEST_F(Cuda, ACallThatMayBeRefusedStillReportsAFault) {
  Rig rig(driver(), 0), other(driver(), 1);
  detail::VirtualMemory& pages = *rig.backend().memory().virtual_memory();
  const CopyEnd to = rig.on_device(rig.allocate(1)), from = other.on_device(other.allocate(1));
  const std::vector<std::pair<const char*, std::function<void()>>> steps = {
      {"cuStreamGetCtx", [&] { rig.backend().borrow_queue(0); }},
      {"cuMemAddressReserve", [&] { pages.reserve(kPage); }},
      {"cuCtxEnablePeerAccess", [&] { rig.queue().copy(to, from, 1); }}};
  for (const auto& [call, step] : steps) {
    standin_inject(call, CUDA_ERROR_ILLEGAL_ADDRESS, 0, 1);
    EXPECT_SAYS(error_of(step), "restart the process");
  }
  rig.finish();
}

TEST_F(Cuda, AMapOrMoveThatFailsHalfWayLeavesEveryPageAsItWas) {
  Rig rig(driver());
  detail::VirtualMemory& pages = *rig.backend().memory().virtual_memory();
  const std::uintptr_t base = pages.reserve(6 * kPage);
  ASSERT_TRUE(pages.map(base, 3 * kPage));
  const auto map = [&] { return pages.map(base + 3 * kPage, 3 * kPage); };
  const auto move = [&] { return pages.move(base, base + 3 * kPage, 3 * kPage) != 0; };
  const std::vector<std::tuple<const char*, int, std::function<bool()>>> failures = {
      {"cuMemCreate", 2, map},
      {"cuMemMap", 2, map},
      {"cuMemSetAccess", 0, map},
      {"cuMemMap", 1, move},
      {"cuMemSetAccess", 0, move}};
  for (const auto& [call, skip, step] : failures) {
    standin_inject(call, CUDA_ERROR_OUT_OF_MEMORY, skip, 1);
    EXPECT_FALSE(step()) << call;
    standin_inject(call, CUDA_ERROR_UNKNOWN, skip, 1);
    EXPECT_SAYS(error_of(step), std::string(call) + " gave CUDA_ERROR_UNKNOWN (999)");
    EXPECT_EQ(standin_live("physical"), 3) << call;
    EXPECT_EQ(standin_live("mapping"), 3) << call;
  }
  EXPECT_EQ(calls_of(move), "cuMemMap 3, cuMemSetAccess 1, cuMemUnmap 3");
  pages.unmap(base + 3 * kPage, 3 * kPage);
  pages.unreserve(base, 6 * kPage);
}

TEST_F(Cuda, AnErrorFromAnyCallIsThrownLeaksNothingAndRestoresTheContext) {
  const Neighbour neighbour(1);
  const auto use_everything = [&] {
    Rig rig(driver());
    const Address memory = rig.allocate(kPage);
    const auto settle = [&] {
      const Neighbour inside(0);
      cuStreamSynchronize(native(rig.queue()));
    };
    try {
      rig.write(memory, Bytes(kPage));
      for (const Case& what : {add, long_sum, product}) rig.queue().launch(placed(what, memory));
      rig.queue().wait(*rig.queue().record(true));
      rig.read(memory, 16);
    } catch (const DeviceError&) {
      settle();
      throw;
    }
  };
  for (const char* call : {"cuInit",
                           "cuDeviceGetAttribute",
                           "cuDevicePrimaryCtxRetain",
                           "cuStreamCreateWithPriority",
                           "cuMemAlloc_v2",
                           "cuMemHostAlloc",
                           "cuMemcpyAsync",
                           "cuEventCreate",
                           "cuEventRecord",
                           "cuEventQuery",
                           "cuModuleLoadData",
                           "cuModuleGetFunction",
                           "cuLaunchKernel",
                           "cuMemsetD8Async",
                           "cublasCreate_v2",
                           "cublasSetMathMode",
                           "cublasSetStream_v2",
                           "cublasSetWorkspace_v2",
                           "cublasGemmStridedBatchedEx_64",
                           "cuStreamWaitEvent"}) {
    standin_inject(call, CUDA_ERROR_UNKNOWN, 0, 1);
    EXPECT_SAYS(error_of(use_everything), call);
    EXPECT_STREQ(standin_claim_misuse(), "") << call;
    CUcontext current = nullptr;
    cuCtxGetCurrent(&current);
    EXPECT_EQ(current, neighbour.context) << call;
  }
  use_everything();
}

TEST_F(Cuda, WorkGoesOnBesideAGraphCaptureAndNeverJoinsIt) {
  Rig captured(driver());
  const Address memory = captured.allocate(kPage);
  const auto borrowed = captured.backend().borrow_queue(captured.queue().native_handle());
  const Neighbour neighbour(0);
  cuStreamBeginCapture(native(captured.queue()), CU_STREAM_CAPTURE_MODE_GLOBAL);
  {
    Rig rig(driver());
    for (const Case& what : {add, long_sum, product}) EXPECT_EQ(rig.check(what), "");
    EXPECT_TRUE(rig.queue().idle());
    borrowed->wait(*rig.queue().record(false));
    EXPECT_SAYS(error_of([&] { rig.backend().borrow_queue(borrowed->native_handle()); }), "graph");
  }
  EXPECT_SAYS(error_of([&] { borrowed->launch(placed(add, memory)); }), "end the capture first");
  EXPECT_SAYS(error_of([&] { borrowed->record(true); }), "end the capture first");
  await(*borrowed->record(false));
  EXPECT_TRUE(borrowed->idle());
  CUgraph graph = nullptr;
  cuStreamEndCapture(native(captured.queue()), &graph);
  borrowed->launch(placed(add, memory));
  captured.finish();
}

TEST_F(Cuda, ABatchQueuesNothingIfAnotherLibraryRuinsItsCaptureAndIsCapturedAgain) {
  Rig rig(driver());
  const Address from = rig.upload({std::byte{7}}), to = rig.upload({std::byte{0}});
  std::unique_ptr<detail::Batch> batch;
  const auto launch = [&](bool ruin) {
    return rig.queue().launch_batch(batch, [&] {
      rig.queue().copy(rig.on_device(to), rig.on_device(from), 1);
      if (!ruin) return;
      EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    });
  };
  EXPECT_FALSE(launch(false));  // The first run is never captured.
  EXPECT_FALSE(launch(true));
  EXPECT_EQ(rig.read(to, 1), Bytes{std::byte{0}});
  EXPECT_TRUE(launch(false));
  EXPECT_EQ(rig.read(to, 1), Bytes{std::byte{7}});
}

TEST_F(Cuda, TheStandinReportsAGraphThatOutlivesItsMemory) {
  Rig rig(driver());
  auto owner = std::make_unique<Rig>(driver());
  const Address memory = owner->allocate(kPage);
  std::unique_ptr<detail::Batch> batch;
  const auto launch = [&] {
    rig.queue().launch_batch(
        batch, [&] { rig.queue().copy(rig.on_device(memory), rig.on_device(memory + 8), 8); });
    rig.finish();
  };
  for (int i = 0; i < 2; ++i) launch();
  owner.reset();
  EXPECT_SAYS(error_of(launch), "cuGraphLaunch");
  EXPECT_SAYS(standin_claim_misuse(), "not mapped");
}

TEST_F(Cuda, AfterHaltOnlyTheExitingThreadEntersCuda) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto halt = [] {
    Rig rig(driver());
    std::thread([&] {
      for (;;) rig.queue().idle();
    }).detach();
    while (standin_calls("cuStreamQuery") == 0) std::this_thread::yield();
    rig.backend().halt();
    standin_reset_calls();
    for (int i = 0; i < 200; ++i) rig.finish();
    std::_Exit(standin_calls("cuStreamQuery") == 0 ? 0 : 1);
  };
  EXPECT_EXIT(halt(), testing::ExitedWithCode(0), "");
}

// The stand-in.

TEST_F(Cuda, TheStandinReportsMisuse) {
  Rig rig(driver(), 0), other(driver(), 1);
  const CUdeviceptr plain = rig.allocate(4096).flat();
  CUstream stream = native(rig.queue());
  const auto misuse = [](CUresult result) {
    EXPECT_NE(result, CUDA_SUCCESS);
    return std::string(standin_claim_misuse());
  };
  EXPECT_SAYS(misuse(cuStreamQuery(stream)), "no context is current");
  const Neighbour neighbour(0);
  EXPECT_SAYS(misuse(cuStreamQuery(native(other.queue()))), "context that is not current");
  EXPECT_SAYS(misuse(cuMemsetD8Async(plain, 0, 4097, stream)), "not mapped");

  CUdeviceptr base = 0;
  CUmemGenericAllocationHandle handle = 0;
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  EXPECT_SAYS(misuse(cuMemCreate(&handle, 4096, &properties, 0)), "granularity");
  cuMemAddressReserve(&base, 2 * kPage, 0, 0, 0);
  cuMemCreate(&handle, 2 * kPage, &properties, 0);
  cuMemMap(base, 2 * kPage, 0, handle, 0);
  EXPECT_SAYS(misuse(cuMemsetD8Async(base, 0, 1, stream)), "not granted access");
  cuMemSetAccess(base, 2 * kPage, &access, 1);
  EXPECT_SAYS(misuse(cuMemUnmap(base, kPage)), "whole mappings");
  {
    const Gate gate(rig.queue());
    cuMemsetD8Async(base, 0, 1, stream);
    EXPECT_SAYS(misuse(cuMemUnmap(base, 2 * kPage)), "still uses the memory");
  }
  cuLaunchHostFunc(stream, [](void*) { cuInit(0); }, nullptr);
  cuStreamSynchronize(stream);
  EXPECT_SAYS(standin_claim_misuse(), "called from a host function");
  cuMemUnmap(base, 2 * kPage);
  cuMemRelease(handle);
  cuMemAddressFree(base, 2 * kPage);
}

TEST_F(Cuda, TheStandinMakesAFreeWaitForAHeldStream) {
  Rig rig(driver());
  const Neighbour neighbour(0);
  CUdeviceptr unrelated = 0;
  cuMemAlloc(&unrelated, 1);
  standin_reset_calls();
  const auto hold = [](void*) {
    while (standin_calls("cuMemFree_v2") == 0) std::this_thread::yield();
  };
  cuLaunchHostFunc(native(rig.queue()), hold, nullptr);
  cuMemFree(unrelated);
  EXPECT_EQ(cuStreamQuery(native(rig.queue())), CUDA_SUCCESS);
}

TEST_F(Cuda, TheStandinEndsAProcessThatLeaksOrTouchesWhatItMustNot) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_at = [&](std::size_t offset) {
    Rig rig(driver());
    BuiltinOp kernel = placed(add, rig.allocate(8192));
    kernel.out = kernel.out + offset;
    rig.queue().launch(kernel);
    std::fputs(error_of([&] { rig.finish(); }).c_str(), stderr);
    std::exit(0);
  };
  const auto leak = [] {
    driver().open(0)->memory().allocate(1);
    std::exit(0);
  };
  const auto failed = testing::ExitedWithCode(70);
  EXPECT_EXIT(run_at(8000), failed, "not mapped.*ILLEGAL_ADDRESS.*restart the process");
  EXPECT_EXIT(run_at(1), failed, "misaligned.*MISALIGNED_ADDRESS");
  EXPECT_EXIT(leak(), failed, "leak");
  Rig rig(driver());
  EXPECT_DEATH(*rig.allocate(1).pointer<volatile char>() = 0, "");
}

}  // namespace
}  // namespace devhal::test
