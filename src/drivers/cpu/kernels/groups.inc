// A group on the CPU: one thread, with vector loops.

DEVHAL_FUNCTION float exp(float x) { return devhal_exp(x); }
DEVHAL_FUNCTION double exp(double x) { return devhal_exp(x); }
DEVHAL_FUNCTION float tanh(float x) { return devhal_tanh(x); }
DEVHAL_FUNCTION double tanh(double x) { return devhal_tanh(x); }
DEVHAL_FUNCTION float erf(float x) { return devhal_erf(x); }
DEVHAL_FUNCTION double erf(double x) { return devhal_erf(x); }

template <class Op, int kCount, class T>
DEVHAL_FUNCTION T devhal_fold(T* parts) {
  if constexpr (kCount == 1) {
    return parts[0];
  } else {
#pragma GCC unroll 1  // Unrolled first, it might stay scalar.
    for (int k = 0; k < kCount / 2; ++k) parts[k] = Op::join(parts[k], parts[k + kCount / 2]);
    return devhal_fold<Op, kCount / 2>(parts);
  }
}

/// Term j goes to part j % 32. The order is therefore fixed whatever the width of a vector, and the
/// compiler needs no leave to change it.
template <class Op, class Term>
DEVHAL_FUNCTION auto devhal_reduce_run(int64 done, const int64 n, const Term term) {
  using T = decltype(term(0));
  constexpr int kParts = 32;
  T parts[kParts];
#pragma GCC unroll 32  // As a loop it would become a slow memset.
  for (T& part : parts) part = Op::template start<T>();
  for (; done + kParts <= n; done += kParts) {
    for (int k = 0; k < kParts; ++k) parts[k] = Op::join(parts[k], term(done + k));
  }
  for (int64 k = 0; k < n - done; ++k) parts[k] = Op::join(parts[k], term(done + k));
  return devhal_fold<Op, kParts>(parts);
}

template <class Op, class Term>
DEVHAL_FUNCTION auto devhal_reduce(const int64 n, const Term term) {
  using T = decltype(term(0));
  constexpr int64 kRun = 32 * DEVHAL_RUN;
  auto total = [] {
    if constexpr (DEVHAL_IS_REAL(T)) return Op::template start<double>();
    else return Op::template start<T>();
  }();
  for (int64 done = 0; done < n; done += kRun) {
    const decltype(total) run = devhal_reduce_run<Op>(done, min(done + kRun, n), term);
    total = Op::join(total, run);
  }
  return (T)total;
}

#define DEVHAL_REDUCE(op, j, n, term) \
  devhal_reduce<devhal_##op>(n, [&](const int64 j) __attribute__((always_inline)) { return +term; })

#define DEVHAL_STORAGE(type, name, size) \
  alignas(64) type name[size];           \
  static_assert(sizeof name <= 48 << 10, "a group_array holds at most 48 KiB")

/// As `KernelArgument` is laid out.
struct devhal_argument {
  uint64 handle, offset, bytes;
};
struct devhal_gap {
  uint64 begin, end;
};
/// Throws. A negative size stands for a store that is outside for_lanes and once, and an index
/// within the size for one in a gap.
typedef void (*devhal_report)(const char* array, int64 index, int64 size);

template <class T>
DEVHAL_FUNCTION T devhal_number(const devhal_argument& argument) {
  T number;
  __builtin_memcpy(&number, &argument.handle, sizeof number);
  return number;
}

#ifndef DEVHAL_CHECKED
#define DEVHAL_IN_LANES
#define DEVHAL_TENSOR(T, name, argument) (T*)(argument.handle + argument.offset)
#define group_array(type, name, size) DEVHAL_STORAGE(type, name, size)
#endif
