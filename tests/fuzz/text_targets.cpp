// Device names, sizes, settings, environment variables and kernels' text.

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <set>
#include <sstream>

#include "base/parse.h"
#include "base/text.h"
#include "devhal/buffer.h"
#include "devhal/error.h"
#include "devhal/memory.h"
#include "devhal/mxnet/base.h"
#include "devhal/settings.h"
#include "drivers/cuda/device_count.h"
#include "fuzz/target.h"
#include "kernel/portable.h"
#include "kernel/signature.h"

namespace devhal::fuzz {
namespace {

using detail::concat;

bool device_name(std::string_view input) {
  Device device;
  const bool taken = accepts([&] { device = Device::parse(input); });
  require(device.id() >= 0 && Device::parse(device.str()) == device, "a device reads back");
  if (accepts([&] { device = Device::from_target(input); })) {
    require(device.target() == input, "a target reads back");
  }
  mxnet::Context context;
  if (accepts([&] { context = mxnet::Context::FromString(std::string(input)); })) {
    std::ostringstream text;
    text << context;
    require(mxnet::Context::FromString(text.str()) == context, "a context reads back");
  }
  return taken;
}

bool size(std::string_view input) {
  std::size_t bytes = 0;
  if (!accepts([&] { bytes = detail::parse_bytes("size", input); })) return false;
  const auto reads_as_bytes = [&](const std::string& text) {
    std::size_t again = 0;
    return accepts([&] { again = detail::parse_bytes("size", text); }) && again == bytes;
  };
  require(reads_as_bytes(concat(bytes)), "a size reads back");
  const std::string thousandths = concat(1000 + bytes % 1000).substr(1);
  require(reads_as_bytes(concat(bytes / 1000, ".", thousandths, "kB")), "a fraction is exact");
  return true;
}

int fields_set(const Settings& s) {
  const auto count = [](const auto&... field) { return (int{field.has_value()} + ...); };
  return count(s.hazards, s.memory_limit, s.cache_limit, s.pool, s.threads, s.max_opqueue_num,
               s.err_msg_mode, s.dump, s.dump_path, s.memory_history, s.oom_snapshot,
               s.memory_share, s.cache_share, s.init_size, s.increase_size, s.cpu_affinity,
               s.launch_blocking, s.allow_tf32, s.allow_hf32);
}

/// KEY=VALUE
bool setting(std::string_view input) {
  const std::string_view key = take_until(input, '=');
  Settings settings;
  const bool taken = accepts([&] { settings.set(key, input); });
  require(fields_set(settings) <= (taken ? 1 : 0), "only the named setting changes");
  require(settings.threads.value_or(0) >= 0, "a count of threads is not negative");
  require(settings.dump_path.value_or("").find('\0') == input.npos, "a path has no null");
  return taken;
}

constexpr std::array kVariables = {"DEVHAL_POOL",
                                   "DEVHAL_CACHE_LIMIT",
                                   "DEVHAL_MEMORY_LIMIT",
                                   "MXNET_CPU_MEM_POOL_TYPE",
                                   "MXNET_CPU_MEM_POOL_PAGE_SIZE",
                                   "MXNET_CPU_POOL_PAGE_SIZE",
                                   "MXNET_CPU_MEM_LARGE_ALLOC_ROUND_SIZE",
                                   "MXNET_CPU_MEM_POOL_ROUND_LINEAR_CUTOFF",
                                   "MXNET_CPU_MEM_POOL_RESERVE",
                                   "MXNET_USE_NAIVE_STORAGE_MANAGER"};

/// The values of `kVariables`, between commas.
bool variables(std::string_view input) {
  constexpr std::size_t kLimit = std::size_t{8} << 20;
  const Device device(DeviceType::cpu, 1);
  const Buffer opened(0, device);
  for (const char* name : kVariables) setenv(name, std::string(take_until(input, ',')).c_str(), 1);
  const bool taken = accepts([&] { configure({.memory_limit = kLimit}, device); });
  for (const char* name : kVariables) unsetenv(name);

  for (const std::size_t bytes : {1, 5000, 300'000}) {
    require(accepts([&] { static_cast<char*>(Buffer(bytes, device).data())[bytes - 1] = 1; }),
            "the pool works, whatever the variables were");
  }
  require(memory_stats(device).reserved <= kLimit, "the pool keeps its limit");
  empty_cache(device);
  return taken;
}

bool visible_gpus(std::string_view input) {
  const std::vector<std::string> gpus = {"GPU-a1", "GPU-a2", "GPU-b"};
  const int count = detail::cuda::count_visible(std::string(input), gpus).value_or(0);
  require(count >= 0 && count <= 3, "only installed GPUs are visible");
  return count != 0;
}

bool is_identifier(std::string_view word) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !word.empty() && (word[0] < '0' || word[0] > '9') && std::ranges::all_of(word, fits);
}

std::string spelled(const detail::Signature& signature) {
  std::string list;
  for (const detail::KernelParameter& each : signature.parameters) {
    const char* role = each.is_read() == each.is_written() ? ""
                       : each.is_read()                    ? "const "
                                                           : "out ";
    list +=
        concat(list.empty() ? "" : ", ", role,
               each.type_letter != 0 ? std::string(1, each.type_letter) : concat(name(each.dtype)),
               each.is_tensor() ? "* " : " ", each.name);
  }
  return concat(signature.name, "(", list, ")");
}

/// The names go into a kernel's source, so they must be nothing but names.
bool signature(std::string_view input) {
  detail::Signature parsed;
  const auto parses = [&](std::string_view text) {
    return accepts([&] {
      try {
        parsed = detail::parse_signature(text);
      } catch (const Error& error) {
        require(dynamic_cast<const ValueError*>(&error) != nullptr, "a refusal is a ValueError");
        throw;
      }
    });
  };
  if (!parses(input)) return false;
  require(is_identifier(parsed.name), "a kernel's name is an identifier");
  require(parsed.parameters.size() <= detail::Signature::kMostParameters &&
              parsed.type_letters.size() <= detail::Signature::kMostTypeLetters,
          "a signature keeps its limits");
  std::set<std::string> names = {"i"};
  std::string letters;
  for (const detail::KernelParameter& each : parsed.parameters) {
    require(is_identifier(each.name), "a parameter's name is an identifier");
    require(names.insert(each.name).second, "a name has one meaning");
    if (each.type_letter == 0 || letters.find(each.type_letter) != input.npos) continue;
    letters += each.type_letter;
    require(names.emplace(1, each.type_letter).second, "a name has one meaning");
  }
  require(letters == parsed.type_letters, "the type letters are listed in order");
  const std::string text = spelled(parsed);
  require(parses(text) && spelled(parsed) == text, "a signature reads back");
  return true;
}

/// A header and a body, with a `@` between them. Compile errors rely on the lines' numbers.
bool kernel_body(std::string_view input) {
  detail::KernelSource source;
  source.name = "fuzzed";
  source.header = take_until(input, '@');
  source.body = input;
  source.grid = detail::GridKind::groups;
  const auto lines = [&] {
    return std::pair(std::ranges::count(source.header, '\n'),
                     std::ranges::count(source.body, '\n'));
  };
  const auto before = lines();
  const bool taken = accepts([&] { detail::make_portable(source); });
  require(lines() == before, "lines keep their numbers");
  return taken;
}

/// Has the most parameters and the most type letters that a signature may have.
std::string widest_signature() {
  std::string list;
  for (std::size_t i = 0; i < detail::Signature::kMostParameters; ++i) {
    const auto letter = static_cast<char>('A' + i % detail::Signature::kMostTypeLetters);
    list += concat(i == 0 ? "" : ",", std::string(1, letter), " p", i);
  }
  return concat("widest(", list, ")");
}

}  // namespace

std::vector<Target> text_targets() {
  return {
      {"device_name", device_name, {"cpu", " GPU:1 ", "cuda(2)", "cpu_pinned(0)", "Ascend"}},
      {"size",
       size,
       {"4096", "512MiB", "1.5 GB", "2g", "0.001kb", "8388607t", "1_0.5e+3k", "1,000", "0x4_0"}},
      {"setting",
       setting,
       {"hazards=order", "memory_limit=2GiB", "cache_limit=default", "pool=segment", "threads=4",
        "max_opqueue_num=20000", "err_msg_mode=0", "dump=lite_exception:disable", "dump_path=a/b",
        "memory_history=100", "memory_limit=12.5%", "cpu_affinity=0-3,8", "launch_blocking=yes",
        "oom_snapshot=a.json", std::string("oom_snapshot=a") + '\0'}},
      {"variables",
       variables,
       {"segment,1MiB,2g", ",,,Round,4096,,2097152,24,5,0", ",0,,Naive,,32,1,34,100", "none"}},
      {"visible_gpus", visible_gpus, {"0,2", "GPU-a1, GPU-b,+1", "MIG-a", "1,1", "-1"}},
      {"kernel_body",
       kernel_body,
       {"const float E = 1;\n#define F(x) expf\n(x) // '\n@once { y[i] = F(1ULL) /*\n*/; }",
        "#ifdef DEVHAL_CPU\n#pragma x\n#endif@for_lanes(j, n) { long long t; t >>= '\\''; }",
        "@float s = \"a\n; for_lanes(j, n) s += pow(x[j], 2);"}},
      {"signature",
       signature,
       {"axpy(const T* x, T* y, float a)", "_f2()", " g ( out bfloat16*y ,\n\tconst int64 n ) ",
        "h(bool* a, U V, double b, int c)", "k(complex64* z, out int i)", widest_signature()}},
  };
}

}  // namespace devhal::fuzz
