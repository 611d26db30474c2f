#pragma once

#include <cstdint>
#include <vector>

// The cores on which the runtime's own threads run.

namespace devhal::detail {

/// One more than the highest number that a core can have.
inline constexpr int kMostCores = 16384;

/// Throws ValueError unless the system lets this process run on each core.
void require_cores(const std::vector<int>& cores);

/// Binds each `BoundThread`, now and later, to `cores`; or, with none, to the process's cores.
/// Those are its main thread's, which is what `taskset` shows. Throws as `require_cores` does.
void bind_threads(const std::vector<int>& cores);

/// How many cores a worker that starts now may run on.
int bound_core_count();

/// Moves the calling thread if it is on `core`, and leaves its affinity as it was.
void step_off(int core);

/// Puts the calling thread under `bind_threads` until the end of the scope.
class BoundThread {
 public:
  /// Where the thread runs until `bind_threads` has named any cores.
  enum class Default : std::uint8_t {
    inherited,  ///< On those of the thread that started it.
    process,    ///< For a worker, which serves everyone and not just the thread that started it.
  };

  explicit BoundThread(Default cores) noexcept;
  ~BoundThread();
  BoundThread(const BoundThread&) = delete;
  BoundThread& operator=(const BoundThread&) = delete;

 private:
  friend void bind_threads(const std::vector<int>& cores);

  const int id_;
  BoundThread* next_ = nullptr;
};

}  // namespace devhal::detail
