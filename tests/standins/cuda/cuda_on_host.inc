// The part of CUDA C++ that users' kernels may use on the stand-in, for the host's compiler.
// Of CUDA's own functions it has the math, `__syncthreads` and `__shfl_xor_sync`.

#include "user_kernel.h"

static const standin::cuda::UserThread* standin_thread;

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __restrict  // To the host's compiler, a barrier is a call that may not write through these.
#define threadIdx (standin_thread->index)
#define blockIdx (standin_thread->block_index)
#define blockDim (standin_thread->block_size)
#define gridDim (standin_thread->grid_size)
#define __syncthreads() standin_thread->barrier(__COUNTER__)
#define __shfl_xor_sync(mask, value, bits) standin_shuffle_xor(__COUNTER__, mask, value, bits)
#define __float_as_uint standin_bits_as<unsigned, float>
#define __uint_as_float standin_bits_as<float, unsigned>

template <class To, class From>
To standin_bits_as(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

template <class T>
T standin_shuffle_xor(int site, unsigned mask, T value, unsigned bits) {
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const auto word = standin_bits_as<unsigned long long>(value);
  return standin_bits_as<T>(standin_thread->shuffle(site, mask, word, (thread ^ bits) % 32));
}

// These overloads take more than CUDA's do. The real NVRTC has already judged the call.
#define STANDIN_MATH(name)                                 \
  template <class... T>                                    \
  float name##f(T... x) {                                  \
    return __builtin_##name##f(x...);                      \
  }                                                        \
  template <class... T>                                    \
  auto name(T... x) {                                      \
    if constexpr (__is_same(decltype((x + ...)), float)) { \
      return __builtin_##name##f(x...);                    \
    } else {                                               \
      return __builtin_##name(x...);                       \
    }                                                      \
  }
STANDIN_MATH(exp) STANDIN_MATH(exp2) STANDIN_MATH(expm1) STANDIN_MATH(log) STANDIN_MATH(log2)
STANDIN_MATH(log10) STANDIN_MATH(log1p) STANDIN_MATH(pow) STANDIN_MATH(sqrt) STANDIN_MATH(cbrt)
STANDIN_MATH(hypot) STANDIN_MATH(sin) STANDIN_MATH(cos) STANDIN_MATH(tan) STANDIN_MATH(asin)
STANDIN_MATH(acos) STANDIN_MATH(atan) STANDIN_MATH(atan2) STANDIN_MATH(sinh) STANDIN_MATH(cosh)
STANDIN_MATH(tanh) STANDIN_MATH(erf) STANDIN_MATH(erfc) STANDIN_MATH(lgamma) STANDIN_MATH(fabs)
STANDIN_MATH(copysign) STANDIN_MATH(floor) STANDIN_MATH(ceil) STANDIN_MATH(trunc)
STANDIN_MATH(round) STANDIN_MATH(rint) STANDIN_MATH(fmod) STANDIN_MATH(fma) STANDIN_MATH(fmin)
STANDIN_MATH(fmax)

template <class T>
auto rsqrt(T x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return rsqrt(x); }
inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }

template <class T>
constexpr unsigned standin_pointee_alignment = 0;
template <class T>
constexpr unsigned standin_pointee_alignment<T*> = alignof(T);

template <auto kKernel>
struct StandinEntry;

template <class... T, void (*kKernel)(T...)>
struct StandinEntry<kKernel> {
  struct Call {
    Call(T... arguments) { kKernel(arguments...); }
  };

  static void run(const standin::cuda::UserThread* thread, const unsigned long long* arguments) {
    standin_thread = thread;
    Call{standin_bits_as<T>(*arguments++)...};  // Braces evaluate from left to right.
  }

  static constexpr standin::cuda::UserParameter kParameters[] = {
      {sizeof(T), standin_pointee_alignment<T>}...};
};

#define STANDIN_EXPORT(kernel)                                                                   \
  extern "C" [[gnu::visibility("default")]] const standin::cuda::UserKernel standin_kernel = {   \
      StandinEntry<kernel>::run,                                                                 \
      sizeof StandinEntry<kernel>::kParameters / sizeof(standin::cuda::UserParameter),           \
      StandinEntry<kernel>::kParameters};
