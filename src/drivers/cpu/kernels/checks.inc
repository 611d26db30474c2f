// Under hazards="check", each array of a kernel checks its indices, and where it is stored to.

/// An index gives a plain reference, so that every expression keeps its type. A store is therefore
/// found afterwards: the element that was indexed last has changed.
static thread_local struct {
  void find_store() {
    const void* const last = element;
    element = nullptr;
    if (last != nullptr && __builtin_memcmp(last, before, bytes) != 0) report(array, index, -1);
  }

  devhal_report report;
  const devhal_gap* gaps;  ///< The addresses that are not committed.
  uint64 gap_count;
  int open_loops;  ///< Stores are allowed while it is not 0.
  const void* element;
  const char* array;
  int64 index;
  uint64 bytes;
  char before[8];
} devhal_checks;

struct devhal_in_lanes {
  devhal_in_lanes() {
    devhal_checks.find_store();
    ++devhal_checks.open_loops;
  }
  ~devhal_in_lanes() { --devhal_checks.open_loops; }
  bool due = true;
};

template <class T>
struct devhal_array {
  T& operator[](int64 k) const {
    auto& checks = devhal_checks;
    checks.find_store();
    k += origin;
    if (k < 0 || k >= size) checks.report(name, k, size);
    for (const devhal_gap* gap = checks.gaps; gap != checks.gaps + checks.gap_count; ++gap) {
      if ((uint64)(data + k) < gap->end && (uint64)(data + k + 1) > gap->begin) checks.report(name, k, size);
    }
    if (checks.open_loops == 0) {
      checks.element = data + k;
      checks.array = name;
      checks.index = k;
      checks.bytes = sizeof(T) < 8 ? sizeof(T) : 8;
      __builtin_memcpy(checks.before, data + k, checks.bytes);
    }
    return data[k];
  }
  T& operator*() const { return (*this)[0]; }
  devhal_array operator+(int64 k) const { return {data, size, name, origin + k}; }
  void operator+=(int64 k) { origin += k; }
  operator T*() const { return data + origin; }

  T* data;
  int64 size;
  const char* name;
  int64 origin;
};

/// Looks for a last store while a group's array still exists.
struct devhal_last_look {
  ~devhal_last_look() noexcept(false) { devhal_checks.find_store(); }
};

#define DEVHAL_IN_LANES for (devhal_in_lanes devhal_loop; devhal_loop.due; devhal_loop.due = false)
#define DEVHAL_TENSOR(T, name, argument)                   \
  devhal_array<T>{(T*)(argument.handle + argument.offset), \
                  (int64)(argument.bytes / sizeof(T)), #name, 0}
#define group_array(type, name, size)                \
  DEVHAL_STORAGE(type, devhal_storage_##name, size); \
  const devhal_last_look devhal_look_##name{};       \
  const devhal_array<type> name{devhal_storage_##name, size, #name, 0}
