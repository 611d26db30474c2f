#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "pool/survey.h"

namespace devhal::detail {

/// Keeps a pool's latest events, and the call site of each live block. Any thread may call.
///
/// The pool tells it of a block after taking it, and before putting it back. A recorder that runs
/// out of host memory turns itself off.
class Recorder {
 public:
  /// `call_site` may be null.
  explicit Recorder(std::uint32_t (*call_site)() noexcept);
  ~Recorder();

  bool on() const { return on_.load(std::memory_order_relaxed); }

  // For these two the arenas are locked and flushed, and no driver call is under way.
  /// Keeps the latest `events`. With 0 it stops, and forgets what it had.
  void set_limit(std::size_t events, const Arenas& arenas) noexcept;
  /// All but the statistics.
  Survey survey(const Arenas& arenas);

  // No lock is held for these three, which ask for the call site.
  void allocated(Address address, std::size_t bytes) noexcept;
  void freed(Address address) noexcept;
  void ran_out(std::size_t bytes) noexcept;

  void reserved(Address address, std::size_t bytes) noexcept;
  void released(Address address, std::size_t bytes) noexcept;

 private:
  class Log;

  template <class Change>
  void change(Change change) noexcept;
  std::uint32_t site() const { return call_site_ != nullptr ? call_site_() : 0; }

  std::atomic<bool> on_{false};
  std::uint32_t (*const call_site_)() noexcept;
  std::unique_ptr<Log> log_;
};

}  // namespace devhal::detail
