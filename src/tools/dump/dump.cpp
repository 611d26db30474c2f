// Dumps of work that has failed. The error's message names the dump, or says why there is none.

#include <unistd.h>

#include <ctime>
#include <optional>

#include "base/files.h"
#include "base/last_error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "runtime/settings.h"
#include "stream/stream_state.h"
#include "tools/dump/npy.h"
#include "tools/dump/store.h"

namespace devhal::detail {
namespace {

constexpr int kDumpVersion = 1;
constexpr std::size_t kMostBytes = std::size_t{32} << 20;
constexpr std::size_t kMostOperands = 64;
constexpr std::size_t kMostErrorBytes = std::size_t{64} << 10;

/// Saves the operands of one piece of work, as far as it can.
class Operands {
 public:
  /// `fault` gets any error which shows that the device is beyond use.
  Operands(StreamState& stream, std::string folder, std::exception_ptr& fault)
      : stream_(stream), folder_(std::move(folder)), fault_(fault) {}

  /// Returns the operand's entry in the manifest.
  std::string save(const Use& use, const Layout& layout) {
    const bool input = use.access == Access::read;
    const char* role = input ? "input" : "output";
    const std::string file = concat(role, (input ? inputs_ : outputs_)++, ".npy");
    std::string outcome = concat(R"("file": ")", file, "\"");
    try {
      const std::size_t bytes = use.bytes() * (layout.dtype == DType::bfloat16 ? 2 : 1);
      if (bytes > room_) throw Error(concat("a dump holds ", format_bytes(kMostBytes), " of data"));
      if (use.partial) throw Error("it may have bytes that are not committed");
      write_npy(concat(folder_, "/", file), layout, read(use));
      room_ -= bytes;
    } catch (const std::exception& error) {
      if (dynamic_cast<const FatalDeviceError*>(&error)) fault_ = std::current_exception();
      outcome = concat(R"("missing": )", json_string(error.what()));
    }
    return concat(R"({"role": ")", role, R"(", "shape": [)", list_extents(layout),
                  R"(], "dtype": ")", name(layout.dtype), R"(", "device": ")",
                  device_of(*use.block).device().str(), "\", ", outcome, "}");
  }

 private:
  std::string_view read(const Use& use) {
    if (!caught_up_) caught_up_ = catch_up();
    if (!*caught_up_) throw Error("the device was still busy with earlier work");
    const DeviceState& owner = device_of(*use.block);
    if (owner.device().is_host()) return {use.address().pointer<char>(), use.bytes()};
    if (&owner != &stream_.device()) throw Error("it is on another device");
    buffer_.resize(use.bytes());
    stream_.queue().copy({address_of(buffer_.data()), CopyEnd::Kind::pageable},
                         owner.copy_end(use.address(), owner), use.bytes());
    const std::shared_ptr<Marker> copied = stream_.queue().record(false);
    Wait(Wait::Kind::internal).until([&] { return copied->poll(); });
    return buffer_;
  }

  /// The inputs may not have been computed yet, but the error must not wait long for them.
  bool catch_up() {
    constexpr auto kPatience = std::chrono::seconds(1);
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    bool idle = false;
    Wait(Wait::Kind::internal).until([&] {
      idle = stream_.queue().idle();
      return idle || std::chrono::steady_clock::now() > deadline;
    });
    return idle;
  }

  StreamState& stream_;
  std::string folder_;
  std::exception_ptr& fault_;
  std::string buffer_;
  std::optional<bool> caught_up_;
  std::size_t room_ = kMostBytes;
  int inputs_ = 0;
  int outputs_ = 0;
};

/// `operands(folder)` saves them, and returns the members of their list.
template <class SaveOperands>
std::string dump(const char* op, const std::string& stream, const std::string& error,
                 SaveOperands operands) {
  const DumpPermit permit = permit_dump();
  if (!permit.enabled) return "";
  if (permit.root.empty()) return "\nno dump: there have been many failures in a short time";
  const QuietErrors quiet;
  std::string folder;
  try {
    folder = make_dump_folder(permit.root);
    const std::string manifest =
        concat("{\n  \"format\": \"devhal-dump\",\n  \"version\": ", kDumpVersion,
               ",\n  \"time\": ", std::time(nullptr), ",\n  \"pid\": ", getpid(),
               ",\n  \"op\": ", op != nullptr ? json_string(op) : "null",
               ",\n  \"stream\": ", json_string(stream),
               ",\n  \"error\": ", json_string(error.substr(0, kMostErrorBytes)),
               ",\n  \"operands\": [", operands(folder), "]\n}\n");
    write_file(concat(folder, "/", kManifestName), {manifest});
    return "\ndump: " + printable(folder);
  } catch (const std::exception& obstacle) {
    if (!folder.empty()) remove_dump(folder);
    return concat("\nno dump: ", printable(obstacle.what()));
  }
}

/// A fault that turns up while it reads the operands fails the device.
std::string dump_work(StreamState& stream, const char* op, const std::string& error, Uses uses,
                      const Layouts& layouts) noexcept {
  std::exception_ptr fault;
  const auto save = [&](const std::string& folder) {
    Operands operands(stream, folder, fault);
    std::string list;
    const std::size_t count = layouts.empty() ? uses.size() : layouts.size();
    for (std::size_t i = 0; i < std::min(count, kMostOperands); ++i) {
      const Layout bytes{DType::uint8, {static_cast<std::int64_t>(uses[i].bytes())}};
      list += concat(i == 0 ? "\n    " : ",\n    ",
                     operands.save(uses[i], layouts.empty() ? bytes : layouts[i]));
    }
    return list;
  };
  std::string line;
  try {
    line = dump(op, stream.label(), error, save);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
  if (fault) stream.device().fail_if_fatal(fault);
  return line;
}

struct Dumps final : Observer {
  void configured(std::optional<Device> device, const Settings& settings) override {
    if (!device) set_dump_root(dump_folder(settings));
  }

  void work_failed(Timeline& stream, const char* name, Uses uses, const Layouts& layouts,
                   std::string& message) noexcept override {
    message += dump_work(stream_of(stream), name, message, uses, layouts);
  }

  /// Nothing can be read of it any more.
  void device_failed(Device device, std::string& message) noexcept override {
    try {
      message += dump(nullptr, device.str(), message, [](const std::string&) { return ""; });
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the error goes on without.
    }
  }
} dumps;

}  // namespace
}  // namespace devhal::detail
