#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "pool/pool.h"
#include "tools/snapshot/contents.h"

namespace devhal::detail {

/// Keeps a pool's latest events, and the call site of each live block. Any thread may call.
/// A recorder that runs out of host memory turns itself off.
class Recorder {
 public:
  explicit Recorder(std::uint32_t (*call_site)() noexcept);
  ~Recorder();

  bool on() const { return on_.load(std::memory_order_relaxed); }

  /// Keeps the latest `events`. With 0 it stops, and forgets what it had. `pool` is null if that is
  /// still to be used.
  void set_limit(std::size_t events, Pool* pool);
  PoolContents contents_of(Pool& pool);

  /// Takes what the pool tells its listener.
  void note(PoolChange change, Address address, std::size_t bytes, const PoolName& pool) noexcept;
  void ran_out(std::size_t bytes) noexcept;

 private:
  class Log;

  template <class Change>
  void change(const Change& change) noexcept;

  std::atomic<bool> on_{false};
  std::uint32_t (*const call_site_)() noexcept;
  std::unique_ptr<Log> log_;
};

}  // namespace devhal::detail
