#include "drivers/cuda/blas.h"

#include "devhal/error.h"

namespace devhal::detail::cuda {
namespace {

using std::int64_t;

cublas::DataType data_type(DType dtype) {
  switch (dtype) {
    case DType::float16: return cublas::DataType::float16;
    case DType::bfloat16: return cublas::DataType::bfloat16;
    case DType::float32: return cublas::DataType::float32;
    default: return cublas::DataType::float64;
  }
}

cublas::ComputeType compute_type(const BuiltinOp& kernel) {
  if (kernel.dtype == DType::float64) return cublas::ComputeType::float64;
  return kernel.may_round_inputs ? cublas::ComputeType::tf32 : cublas::ComputeType::float32;
}

/// A batch axis, with the distance between its matrices in a, b and the output, in elements.
struct BatchAxis {
  int64_t extent = 1;
  std::array<int64_t, 3> stride{};
};

/// cuBLAS is column-major, so it sees each matrix transposed, and is asked for b' a' = (a b)'.
void gemm(cublas::Handle handle, const BuiltinOp& kernel, const std::array<int64_t, 3>& offset,
          const BatchAxis& batch) {
  static constexpr std::array<float, 2> kFloats = {1, 0};
  static constexpr std::array<double, 2> kDoubles = {1, 0};
  const bool wide = kernel.dtype == DType::float64;
  const auto scalar = [&](int i) {
    return wide ? static_cast<const void*>(&kDoubles[i]) : &kFloats[i];
  };
  const auto at = [&](Address base, int i) {
    return (base + offset[i] * itemsize(kernel.dtype)).pointer();
  };
  const auto operation = [](bool transposed) {
    return transposed ? cublas::Operation::transpose : cublas::Operation::none;
  };
  const cublas::DataType type = data_type(kernel.dtype);
  cublas::api().cublasGemmStridedBatchedEx_64(
      handle, operation(kernel.transpose_b), operation(kernel.transpose_a),                  //
      kernel.n, kernel.m, kernel.k, scalar(0),                                               //
      at(kernel.in[1], 1), type, kernel.transpose_b ? kernel.k : kernel.n, batch.stride[1],  //
      at(kernel.in[0], 0), type, kernel.transpose_a ? kernel.m : kernel.k, batch.stride[0],  //
      scalar(1), at(kernel.out, 2), type, kernel.n, batch.stride[2], batch.extent,           //
      compute_type(kernel), cublas::Algorithm::heuristic);
}

/// One call covers one batch axis. It gets the longest, and the others are walked here.
void gemm_batches(cublas::Handle handle, const BuiltinOp& kernel) {
  SmallVector<BatchAxis, 2> walked;
  BatchAxis longest{.stride = {kernel.m * kernel.k, kernel.k * kernel.n, kernel.m * kernel.n}};
  int64_t out_stride = kernel.m * kernel.n;
  for (std::size_t i = kernel.axes.size(); i-- > 0;) {
    const Axis& axis = kernel.axes[i];
    BatchAxis batch{axis.extent, {axis.stride[0], axis.stride[1], out_stride}};
    out_stride *= axis.extent;
    if (batch.extent > longest.extent) std::swap(batch, longest);
    if (batch.extent > 1) walked.push_back(batch);
  }
  for (int64_t call = 0; call < kernel.steps() / longest.extent; ++call) {
    std::array<int64_t, 3> offset{};
    int64_t rest = call;
    for (const BatchAxis& batch : walked) {
      for (const int i : {0, 1, 2}) offset[i] += rest % batch.extent * batch.stride[i];
      rest /= batch.extent;
    }
    gemm(handle, kernel, offset, longest);
  }
}

}  // namespace

Blas::~Blas() {
  clean_up(context_, [&](const cu::Api&) {
    while (const auto session = sessions_.take()) {
      cublas::api().cublasDestroy_v2.attempt(session->handle);
    }
  });
}

Blas::Session Blas::take_session() {
  if (const std::optional<Session> spare = sessions_.take()) return *spare;
  Session session;
  cublas::api().cublasCreate_v2(&session.handle);
  return session;
}

void Blas::multiply(cu::Stream stream, Scratch& workspace, const BuiltinOp& kernel) {
  const CurrentBesideCapture cuda(context_);  // cuBLAS allocates and loads as it sees fit.
  const cublas::Api& api = cublas::api();
  Session session;
  try {
    session = take_session();
    // Without a workspace of ours, cuBLAS finds its own.
    if (session.stream != stream || session.workspace != workspace.address()) {
      session.stream = nullptr;
      session.workspace = workspace.address();
      api.cublasSetMathMode(session.handle, cublas::Math::full_precision_reduction);
      api.cublasSetStream_v2(session.handle, stream);  // This drops the workspace.
      if (session.workspace != 0) {
        api.cublasSetWorkspace_v2(session.handle, reinterpret_cast<void*>(session.workspace),
                                  workspace.bytes());
      }
      session.stream = stream;
    }
    gemm_batches(session.handle, kernel);
  } catch (const DeviceError&) {
    if (session.handle != nullptr) sessions_.give(session);
    // cuBLAS does not tell a fault of the device from its own errors. This throws if it was one.
    cu::succeeds<cu::Result::not_ready>(cuda->cuStreamQuery, stream);
    throw;
  }
  sessions_.give(session);
  warm_[static_cast<std::size_t>(kernel.dtype)] = true;
}

}  // namespace devhal::detail::cuda
