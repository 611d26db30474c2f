// A group on OpenCL: a work-group or, on a processor, one work-item with vector loops.

#define load(x, k) devhal_widen((x)[k])
#define store(y, k, value)                                                      \
  ({                                                                            \
    const __typeof__(devhal_widen((y)[0])) devhal_value = (value);              \
    const int64 devhal_index = (k);                                             \
    (void)((y)[devhal_index] = devhal_narrow((y)[devhal_index], devhal_value)); \
  })

#define DEVHAL_CONSTANT constant
#define devhal_abs(x)                        \
  ({                                         \
    const __typeof__(+(x)) devhal_x = (x);   \
    devhal_x < 0 ? -devhal_x : devhal_x + 0; \
  })

#if DEVHAL_LANES == 1
#undef exp
#undef tanh
#undef erf
#define exp devhal_exp
#define tanh devhal_tanh
#define erf devhal_erf

#define group_array(type, name, size) type name[size]

// As on the CPU, term j goes to part j % 32.
#define DEVHAL_STEPS(op, j, term, count, hint)                                  \
  _Pragma(hint) for (int64 devhal_k = 0; devhal_k < (count); ++devhal_k) {      \
    const int64 j = devhal_done + devhal_k;                                     \
    const devhal_type devhal_term = term, devhal_part = devhal_parts[devhal_k]; \
    devhal_parts[devhal_k] = DEVHAL_JOIN_##op(devhal_part, devhal_term);        \
  }
#define DEVHAL_REDUCE(op, j, n, term)                                                        \
  ({                                                                                         \
    const int64 devhal_n = (n);                                                              \
    typedef __typeof__(({ const int64 j = 0; +term; })) devhal_type;                         \
    devhal_type devhal_parts[32], devhal_total = DEVHAL_START_##op(devhal_type);             \
    for (int64 devhal_first = 0; devhal_first < devhal_n; devhal_first += 32 * DEVHAL_RUN) { \
      const int64 devhal_left = devhal_n - devhal_first;                                     \
      const int64 devhal_last =                                                              \
          devhal_left < 32 * DEVHAL_RUN ? devhal_n : devhal_first + 32 * DEVHAL_RUN;         \
      for (int k = 0; k < 32; ++k) devhal_parts[k] = DEVHAL_START_##op(devhal_type);         \
      int64 devhal_done = devhal_first;                                                      \
      for (; devhal_done + 32 <= devhal_last; devhal_done += 32)                             \
        DEVHAL_STEPS(op, j, term, 32, "clang loop unroll(disable) interleave_count(4)")      \
      DEVHAL_STEPS(op, j, term, devhal_last - devhal_done, "clang loop unroll(disable)")     \
      for (int count = 16; count > 0; count /= 2) {                                          \
        for (int k = 0; k < count; ++k)                                                      \
          devhal_parts[k] = DEVHAL_JOIN_##op(devhal_parts[k], devhal_parts[k + count]);      \
      }                                                                                      \
      devhal_total = DEVHAL_JOIN_##op(devhal_total, devhal_parts[0]);                        \
    }                                                                                        \
    devhal_total;                                                                            \
  })
#else
#define group_array(type, name, size) local type name[size]

/// A group's body hides this with local memory.
enum { devhal_shared = 0 };

#define DEVHAL_REDUCE(op, j, n, term)                                                      \
  ({                                                                                       \
    const int64 devhal_n = (n);                                                            \
    typedef __typeof__(({ const int64 j = 0; +term; })) devhal_type;                       \
    devhal_type devhal_total = DEVHAL_START_##op(devhal_type);                             \
    const int devhal_stride = devhal_alone ? 1 : DEVHAL_LANES;                             \
    for (int64 j = devhal_alone ? 0 : DEVHAL_LANE; j < devhal_n;) {                        \
      enum { devhal_alone = 1 };                                                           \
      devhal_type devhal_some = DEVHAL_START_##op(devhal_type);                            \
      for (int devhal_k = 0; devhal_k < DEVHAL_RUN && j < devhal_n;                        \
           ++devhal_k, j += devhal_stride) {                                               \
        const devhal_type devhal_term = term;                                              \
        devhal_some = DEVHAL_JOIN_##op(devhal_some, devhal_term);                          \
      }                                                                                    \
      devhal_total = DEVHAL_JOIN_##op(devhal_total, devhal_some);                          \
    }                                                                                      \
    if (!devhal_alone) {                                                                   \
      local devhal_type* const parts = (local devhal_type*)devhal_shared;                  \
      const int lane = DEVHAL_LANE;                                                        \
      DEVHAL_BARRIER();                                                                    \
      parts[lane] = devhal_total;                                                          \
      DEVHAL_BARRIER();                                                                    \
      if (lane < 8) {                                                                      \
        for (int k = lane + 8; k < DEVHAL_LANES; k += 8)                                   \
          parts[lane] = DEVHAL_JOIN_##op(parts[lane], parts[k]);                           \
      }                                                                                    \
      DEVHAL_BARRIER();                                                                    \
      devhal_total = parts[0];                                                             \
      for (int k = 1; k < 8; ++k) devhal_total = DEVHAL_JOIN_##op(devhal_total, parts[k]); \
    }                                                                                      \
    devhal_total;                                                                          \
  })
#endif

#ifdef DEVHAL_OWN_BODY
#undef int8
#undef uint8
#undef int16
#undef uint16
#else
#define DEVHAL_OF_TWO(op, a, b)                         \
  ({                                                    \
    const __typeof__((a) + (b)) devhal_pair[] = {a, b}; \
    DEVHAL_JOIN_##op(devhal_pair[0], devhal_pair[1]);   \
  })
#undef max
#undef min
#define max(a, b) DEVHAL_OF_TWO(max, a, b)
#define min(a, b) DEVHAL_OF_TWO(min, a, b)
#endif

// As in C++, an inline helper needs no other definition.
#define inline static inline
