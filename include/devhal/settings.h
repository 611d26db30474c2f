#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "devhal/device.h"
#include "devhal/export.h"

namespace devhal {

/// What happens when two streams use the same bytes with no wait between them.
enum class Hazards : std::uint8_t {
  order,  ///< The runtime inserts the wait.
  check,  ///< The second use throws RaceError.
};

/// The algorithm of a device's memory pool.
enum class PoolKind : std::uint8_t {
  remap,    ///< Best fit in one address range, moving idle pages to where they are needed.
  segment,  ///< Best fit within plain allocations.
  naive,    ///< MXNet's: one free list per size, rounded up to pages.
  round,    ///< MXNet's: one free list per size, rounded up to powers of two.
  none,     ///< Each block straight from the driver, for sanitizers.
};

/// Whose latest error `last_error` gives. As text, "1" and "0".
enum class ErrorScope : std::uint8_t {
  process,  ///< Any thread's.
  thread,   ///< The calling thread's.
};

/// Whether work that fails leaves a dump. As text, "lite_exception" and "lite_exception:disable".
enum class DumpScene : std::uint8_t {
  lite_exception,  ///< Failed work saves its operands and its error.
  disabled,        ///< Nothing is saved.
};

/// Changes to the settings. A field without a value stays as it is.
struct DEVHAL_API Settings {
  /// As a limit: the device's own default. As `threads`, 0 does the same.
  static constexpr std::size_t kDefaultLimit = SIZE_MAX;

  std::optional<Hazards> hazards = {};           ///< What a missing wait between streams does.
  std::optional<std::size_t> memory_limit = {};  ///< The most bytes that a pool reserves.
  std::optional<std::size_t> cache_limit = {};   ///< The most idle bytes that it keeps.
  std::optional<PoolKind> pool = {};             ///< The pool's algorithm.
  std::optional<int> threads = {};  ///< CPU threads that compute at once, in the whole process.

  // These hold for the whole process too. Ascend's own library reads them when it starts.
  /// The most plans in the op cache; 0 for the default.
  std::optional<std::size_t> max_opqueue_num = {};
  std::optional<ErrorScope> err_msg_mode = {};  ///< Whose error `last_error` gives.
  std::optional<DumpScene> dump = {};           ///< Whether failed work leaves a dump.
  /// The folder for dumps; empty for the user's cache folder.
  std::optional<std::string> dump_path = {};

  /// How many of its latest events each pool records for `memory_snapshot`. 1 is a million, and
  /// `kDefaultLimit` is a million with an `oom_snapshot` and otherwise none.
  std::optional<std::size_t> memory_history = {};
  /// The file for a snapshot when a pool runs out of memory; empty for none.
  std::optional<std::string> oom_snapshot = {};

  /// A share of the device's memory, from 0 to 1, that takes the place of `memory_limit`.
  std::optional<double> memory_share = {};
  /// A share of the device's memory, from 0 to 1, that takes the place of `cache_limit`.
  std::optional<double> cache_share = {};

  /// The least bytes that an empty pool takes from its driver; 0 for no such rule. It turns a
  /// `remap` pool into a `segment` one, and the other kinds ignore it.
  std::optional<std::size_t> init_size = {};
  /// The least bytes that a pool grows by, within its limit; 0 for no such rule. It too turns a
  /// `remap` pool into a `segment` one.
  std::optional<std::size_t> increase_size = {};

  // These hold for the whole process.
  /// The cores for streams' threads and compute workers; empty for those of the process.
  std::optional<std::vector<int>> cpu_affinity = {};
  /// Whether each op, copy and launched function completes, or throws, before its call returns.
  std::optional<bool> launch_blocking = {};
  /// Whether float32 products on CUDA devices may round their inputs to TF32.
  std::optional<bool> allow_tf32 = {};
  /// Whether float32 products on Ascend devices may round their inputs to HF32.
  std::optional<bool> allow_hf32 = {};

  /// Sets a field from text, as in `set("memory_limit", "2GiB")` or `set("pool", "default")`.
  /// Throws ValueError.
  void set(std::string_view key, std::string_view text);
};

/// Applies settings to one device or, with none named, to each device, now and later. Throws
/// ValueError, and changes nothing, for a bad value, such as a `memory_limit` below the live bytes.
DEVHAL_API void configure(const Settings& settings, std::optional<Device> device = {});

/// Applies the settings from `max_opqueue_num` to `dump_path`, provided that the vendor's library
/// for `type` will still read them. If it has started, throws DeviceError and changes nothing.
DEVHAL_API void configure_before_start(const Settings& settings, DeviceType type);

}  // namespace devhal
