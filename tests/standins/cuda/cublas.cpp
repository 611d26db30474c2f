// cuBLAS: handles, and the product of column-major matrices of one float type.

#include "standins/cuda/state.h"

#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "devhal/detail/half.h"
#include "standins/common/memory.h"

using namespace standin;
using namespace standin::cuda;

struct cublasContext : Owned {
  cublasContext() : Owned("cublas") {}

  CUstream stream = nullptr;
  int math_mode = CUBLAS_DEFAULT_MATH;
  std::uintptr_t workspace = 0;
  size_t workspace_bytes = 0;
};

namespace {

Handles<cublasContext>& handles() { return the<Handles<cublasContext>>(); }

cublasStatus_t call(const char* name, const std::function<void()>& body) {
  return static_cast<cublasStatus_t>(enter(name, CUBLAS_STATUS_INVALID_VALUE, [&] {
    require(!Queue::inside_work(), "called from a host function");
    require_no_gil();
    refuse_unless(current().health.fault == 0, CUBLAS_STATUS_EXECUTION_FAILED);
    body();
  }));
}

cublasContext& own(cublasHandle_t handle) {
  handles()[handle].require_current();
  return *handle;
}

size_t element_bytes(cudaDataType type) {
  require(type == CUDA_R_16F || type == CUDA_R_16BF || type == CUDA_R_32F || type == CUDA_R_64F,
          "the type is not a real float", CUBLAS_STATUS_NOT_SUPPORTED);
  return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

/// A batch of matrices that are (rows, columns) once the transposition is applied.
struct Operand {
  const void* address;
  bool transposed;
  int64_t rows, columns, leading, stride;
  std::byte* host = nullptr;
  bool as_tf32 = false;

  int64_t index(int64_t batch, int64_t row, int64_t column) const {
    return batch * stride + (transposed ? column + row * leading : row + column * leading);
  }

  void resolve(Lease& lease, int64_t batches, size_t element) {
    const auto first = reinterpret_cast<std::uintptr_t>(address);
    require(leading >= (transposed ? columns : rows), "a leading dimension is too small");
    require(first % element == 0 && stride >= 0, "a matrix is misaligned, or a stride negative");
    host = lease.resolve(current().device, first,
                         (index(batches - 1, rows - 1, columns - 1) + 1) * element);
  }
};

template <class T>
T load(const Operand& matrix, cudaDataType type, int64_t index) {
  if (matrix.as_tf32) {  // 10 bits of fraction.
    const std::uint32_t bits = reinterpret_cast<const std::uint32_t*>(matrix.host)[index];
    return std::bit_cast<float>(bits & ~0x1fffU);
  }
  if (element_bytes(type) != 2) return reinterpret_cast<const T*>(matrix.host)[index];
  const std::uint16_t bits = reinterpret_cast<const std::uint16_t*>(matrix.host)[index];
  return type == CUDA_R_16F ? devhal::detail::from_float16(bits)
                            : devhal::detail::from_bfloat16(bits);
}

template <class T>
void store(const Operand& matrix, cudaDataType type, int64_t index, T value) {
  if (element_bytes(type) != 2) {
    reinterpret_cast<T*>(matrix.host)[index] = value;
  } else {
    const auto narrow =
        type == CUDA_R_16F ? devhal::detail::to_float16 : devhal::detail::to_bfloat16;
    reinterpret_cast<std::uint16_t*>(matrix.host)[index] = narrow(static_cast<float>(value));
  }
}

/// The workspace of a handle, which only one stream may use at a time.
struct Workspace {
  std::uintptr_t address;
  size_t bytes;

  /// Null if the handle has none.
  std::byte* resolve(const std::shared_ptr<Lease>& lease, Queue& queue) const {
    if (address == 0) return nullptr;
    auto& user = the<std::map<std::uintptr_t, std::pair<Queue*, std::weak_ptr<Lease>>>>()[address];
    require(user.first == &queue || user.second.expired(), "two streams share a workspace");
    user = {&queue, lease};
    return lease->resolve(current().device, address, bytes);
  }
};

template <class T>
void multiply(const Operand& a, const Operand& b, const Operand& c, cudaDataType type,
              int64_t batches, T alpha, T beta) {
  const int64_t m = c.rows, k = a.columns;
  std::vector<T> left(m * k), column(m);
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t i = 0; i < m * k; ++i) left[i] = load<T>(a, type, a.index(batch, i % m, i / m));
    for (int64_t j = 0; j < c.columns; ++j) {
      std::ranges::fill(column, T{0});
      for (int64_t p = 0; p < k; ++p) {
        const T factor = load<T>(b, type, b.index(batch, p, j));
        for (int64_t i = 0; i < m; ++i) column[i] += left[p * m + i] * factor;
      }
      for (int64_t i = 0; i < m; ++i) {
        const int64_t at = c.index(batch, i, j);
        store<T>(c, type, at, alpha * column[i] + (beta == 0 ? 0 : beta * load<T>(c, type, at)));
      }
    }
  }
}

template <class T>
Work product(const std::array<Operand, 3>& operands, cudaDataType type, int64_t batches,
             const void* alpha, const void* beta, Workspace workspace) {
  return [=, alpha = *static_cast<const T*>(alpha),
          beta = *static_cast<const T*>(beta)](Queue& queue) {
    const auto lease = std::make_shared<Lease>();
    std::array<Operand, 3> found = operands;
    for (Operand& operand : found) operand.resolve(*lease, batches, element_bytes(type));
    queue.push("gemm", [=, held = lease, scratch = workspace.resolve(lease, queue)] {
      if (scratch != nullptr) std::memset(scratch, 0xa5, 4096);
      multiply<T>(found[0], found[1], found[2], type, batches, alpha, beta);
    });
  };
}

}  // namespace

const char* cublasGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED" : "<unknown>";
}

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return call(__func__, [&] {
    require_safe_under_capture();
    refuse_unless(has_spare_memory(), CUBLAS_STATUS_ALLOC_FAILED);
    *handle = handles().add(std::make_unique<cublasContext>());
  });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return call(__func__, [&] { handles().destroy(&own(handle)); });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return call(__func__, [&] {
    stream_of(stream);
    own(handle).stream = stream;
    handle->workspace = 0;
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes) {
  return call(__func__, [&] {
    own(handle).workspace = reinterpret_cast<std::uintptr_t>(workspace);
    handle->workspace_bytes = bytes;
    require(handle->workspace % 256 == 0, "the workspace is not aligned to 256 bytes");
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return call(__func__, [&] { own(handle).math_mode = mode; });
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* A, cudaDataType Atype, int64_t lda, long long strideA,
    const void* B, cudaDataType Btype, int64_t ldb, long long strideB, const void* beta, void* C,
    cudaDataType Ctype, int64_t ldc, long long strideC, int64_t batchCount,
    cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
  return call(__func__, [&] {
    own(handle);
    const size_t element = element_bytes(Ctype);
    require(m > 0 && n > 0 && k > 0 && batchCount > 0, "the product is empty");
    const bool tf32 = element == 4 && computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
    require(Atype == Ctype && Btype == Ctype && algo == CUBLAS_GEMM_DEFAULT &&
                (tf32 || computeType == (element == 8 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F)),
            "the types do not fit, or precision would be lost", CUBLAS_STATUS_NOT_SUPPORTED);
    require(handle->math_mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
            "the math mode lets cuBLAS lose precision");
    require(batchCount == 1 || strideC >= ldc * n, "the outputs of the batch overlap");

    Operand a{A, transa != CUBLAS_OP_N, m, k, lda, strideA};
    Operand b{B, transb != CUBLAS_OP_N, k, n, ldb, strideB};
    const Operand c{C, false, m, n, ldc, strideC};
    a.as_tf32 = b.as_tf32 = tf32;
    const auto work = element == 8 ? product<double> : product<float>;
    submit(handle->stream,
           work({a, b, c}, Ctype, batchCount, alpha, beta,
                {handle->workspace, handle->workspace_bytes}),
           CUBLAS_STATUS_EXECUTION_FAILED);
  });
}
