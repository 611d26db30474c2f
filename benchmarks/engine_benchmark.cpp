// Times growth in place, sleep and MemPools on the CPU, each beside its peer in the same run.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "devhal/devhal.h"

namespace {

using namespace devhal;

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kPage = 2 * kMiB;
constexpr std::int64_t kGiB = 1024 * kMiB;

using Sampler = std::function<double()>;

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Prints the lower quartiles of samples that are taken in turns. A virtual machine's host takes
/// freed pages away, and stalls up to half of either side's samples to supply them again.
void compare(const char* title, const char* target, int rounds, const Sampler& ours,
             const Sampler& peer) {
  std::vector<double> own_times;
  std::vector<double> peer_times;
  for (int round = 0; round < rounds; ++round) {
    if (round % 2 == 0) own_times.push_back(ours());
    peer_times.push_back(peer());
    if (round % 2 != 0) own_times.push_back(ours());
  }
  const auto quartile = [](std::vector<double>& times) {
    std::ranges::sort(times);
    return times[times.size() / 4] * 1e6;
  };
  const double own = quartile(own_times);
  const double other = quartile(peer_times);
  std::printf("| %s | %.3f us | %.3f us | %.2fx (%s) |\n", title, own, other, own / other, target);
  std::fflush(stdout);
}

double mib(std::size_t bytes) { return static_cast<double>(bytes) / kMiB; }

struct Footprint {
  Footprint() {
    std::ifstream("/proc/self/statm") >> addresses >> resident;
    addresses *= 4096;
    resident *= 4096;
    std::ifstream maps("/proc/self/maps");
    mappings = std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  }

  std::size_t addresses = 0;
  std::size_t resident = 0;
  long mappings = 0;
};

void require(bool succeeded, const char* call) {
  if (!succeeded) throw std::runtime_error(std::string(call) + ": " + std::strerror(errno));
}

/// Anonymous memory in huge pages, as the pool has it.
class Mapping {
 public:
  explicit Mapping(std::size_t bytes)
      : bytes_(bytes + kPage),
        start_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    require(start_ != MAP_FAILED, "mmap");
    madvise(start_, bytes_, MADV_HUGEPAGE);
  }
  ~Mapping() { munmap(start_, bytes_); }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  char* data() const {
    return static_cast<char*>(start_) + -reinterpret_cast<std::uintptr_t>(start_) % kPage;
  }

 private:
  std::size_t bytes_;
  void* start_;
};

/// 64 requests at a time append a token's row to their caches, and each ends at a random length.
/// With `writes` false, only the growth is done.
class Requests {
 public:
  static constexpr int kAtOnce = 64;

  double run(bool in_place, bool writes) {
    constexpr std::int64_t kRow = 32 << 10, kLongest = 1024, kSteps = 2000;
    struct Request {
      std::optional<Tensor> cache;
      std::int64_t length = 0;
      std::int64_t end = 0;
    };
    std::mt19937 random(
        1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): both sides get the same lengths.
    std::vector<Request> requests(kAtOnce);
    const auto append = [&](Request& request) {
      if (request.length == request.end) {
        request = {{}, 0, 1 + static_cast<std::int64_t>(random() % kLongest)};
        request.cache = in_place ? empty_uncommitted({kLongest, kRow}, DType::uint8)
                                 : empty({16, kRow}, DType::uint8);
      }
      Tensor& cache = *request.cache;
      if (in_place) {
        cache.slice(0, request.length + 1).commit();
      } else if (request.length == cache.shape()[0]) {
        Tensor doubled = empty({2 * request.length, kRow}, DType::uint8);
        doubled.slice(0, request.length).copy_(cache);
        cache = std::move(doubled);
      }
      if (writes) cache[request.length].copy_(1);
      return ++request.length * kRow;
    };
    return seconds_for([&] {
      for (int step = 0; step < kSteps; ++step) {
        std::size_t in_use = 0;
        for (Request& request : requests) in_use += append(request);
        synchronize();
        peak_in_use = std::max(peak_in_use, in_use);
      }
    });
  }

  std::size_t peak_in_use = 0;
};

void growing_caches() {
  Requests requests;
  std::size_t reserved[2] = {};
  for (const bool in_place : {false, true}) {
    empty_cache();
    reset_peak_reserved();
    requests.run(in_place, true);
    reserved[in_place ? 1 : 0] = memory_stats().peak_reserved;
  }
  std::printf(
      "| 64 caches: peak reserved, for %.0f MiB in use | %.0f MiB | %.0f MiB | %.2f pages more for "
      "each (1) |\n",
      mib(requests.peak_in_use), mib(reserved[1]), mib(reserved[0]),
      mib(reserved[1] - requests.peak_in_use) / mib(kPage) / Requests::kAtOnce);
  compare(
      "64 caches: the growth, beside doubling and copying", "0.2x", 5,
      [&] { return requests.run(true, false); }, [&] { return requests.run(false, false); });
  compare(
      "The same, with each new row written", "none", 5, [&] { return requests.run(true, true); },
      [&] { return requests.run(false, true); });
  empty_cache();
}

/// Pages go back and forth between two places, one at a time.
void committing_idle_pages() {
  constexpr std::int64_t kPages = 64;
  Tensor from = empty_uncommitted({kPages, kPage}, DType::uint8);
  Tensor to = empty_uncommitted({kPages, kPage}, DType::uint8);
  from.commit();
  from.copy_(1);
  synchronize();
  const auto ours = [&] {
    from.decommit();
    const double time = seconds_for([&] {
      for (std::int64_t page = 0; page < kPages; ++page) to[page].commit();
    });
    std::swap(from, to);
    return time / kPages;
  };
  const Mapping mapping(2 * kPages * kPage);
  char* source = mapping.data();
  char* target = source + kPages * kPage;
  std::memset(source, 1, kPages * kPage);
  const auto bare = [&] {
    constexpr int kKeepSource = 4;  // MREMAP_DONTUNMAP
    const double time = seconds_for([&] {
      for (std::int64_t page = 0; page < kPages; ++page) {
        require(mremap(source + (kPages - 1 - page) * kPage, kPage, kPage,
                       MREMAP_MAYMOVE | MREMAP_FIXED | kKeepSource,
                       target + page * kPage) != MAP_FAILED,
                "mremap");
      }
    });
    std::swap(source, target);
    return time / kPages;
  };
  compare("Committing an idle page, beside `mremap`", "1.5x", 301, ours, bare);
}

void sleeping() {
  empty_cache();
  const MemPool pool;
  const MemPoolGuard guard(pool);
  const Tensor weights = empty({kGiB}, DType::uint8);
  std::size_t fall = SIZE_MAX;
  const auto ours = [&](bool keep) {
    weights.copy_(1);
    synchronize();
    const std::size_t before = Footprint().resident;
    const double time = seconds_for([&] { pool.sleep(keep); });
    fall = std::min(fall, before - Footprint().resident);
    return time + seconds_for([&] { pool.wake(); });
  };
  const Mapping mapping(kGiB);
  char* const data = mapping.data();
  const auto give_up = [&] { require(madvise(data, kGiB, MADV_DONTNEED) == 0, "madvise"); };
  const auto dropped = [&] {
    std::memset(data, 1, kGiB);
    return seconds_for(give_up);
  };
  const auto kept = [&] {
    const char* const cache = std::getenv("XDG_CACHE_HOME");
    const char* const home = std::getenv("HOME");
    const std::string folder =
        cache != nullptr ? cache : std::string(home != nullptr ? home : "") + "/.cache";
    std::memset(data, 1, kGiB);
    return seconds_for([&] {
      const int file = open(folder.c_str(), O_TMPFILE | O_RDWR, S_IRUSR | S_IWUSR);
      require(file >= 0 && pwrite(file, data, kGiB, 0) == kGiB, "writing the file");
      give_up();
      require(pread(file, data, kGiB, 0) == kGiB, "reading the file");
      close(file);
    });
  };
  compare(
      "Sleep and wake of 1 GiB, beside `madvise`", "1.1x", 21, [&] { return ours(false); },
      dropped);
  compare(
      "The same with `keep`, beside writing and reading a file", "1.2x", 15,
      [&] { return ours(true); }, kept);
  std::printf("| The fall in resident size | %.1f MiB | | %.1f%% (99%%) |\n", mib(fall),
              100 * mib(fall) / mib(kGiB));
}

/// Allocates and frees in each pool in turn, a few times at each visit, as a request's step does.
double allocation_among(const std::vector<MemPool>& pools, std::int64_t bytes) {
  constexpr int kVisits = 2000, kEach = 16;
  return seconds_for([&] {
           for (int visit = 0; visit < kVisits; ++visit) {
             std::optional<MemPoolGuard> guard;
             if (!pools.empty()) guard.emplace(pools[visit % pools.size()]);
             for (int i = 0; i < kEach; ++i) empty({bytes}, DType::uint8);
           }
         }) /
         (kVisits * kEach);
}

void many_pools() {
  for (const std::int64_t bytes : {std::int64_t{1024}, 4 * kMiB}) {
    const auto among = [bytes](std::size_t count) {
      const std::vector<MemPool> pools(count);
      std::vector<Tensor> live;
      for (const MemPool& pool : pools) {
        const MemPoolGuard guard(pool);
        live.push_back(empty({1024}, DType::uint8));
      }
      allocation_among(pools, bytes);
      return allocation_among(pools, bytes);
    };
    const std::string size = bytes == 1024 ? "1 KiB" : "4 MiB";
    compare(("Allocating " + size + " among 1,000 pools, beside one pool").c_str(), "1.3x", 31,
            [&] { return among(1000); }, [&] { return among(1); });
    compare(("Allocating " + size + " in one pool, beside none").c_str(), "none", 31,
            [&] { return among(1); }, [&] { return among(0); });
  }

  const auto serve = [](int requests) {
    for (int request = 0; request < requests; ++request) {
      const MemPoolGuard guard{MemPool()};
      const Tensor cache = empty_uncommitted({kGiB + request % 200 * kPage}, DType::uint8);
      cache.slice(0, 3 * kMiB).commit();
      const Tensor small = empty({1024}, DType::uint8), large = empty({4 * kMiB}, DType::uint8);
    }
  };
  serve(1000);
  const Footprint before;
  serve(100'000);
  const Footprint after;
  std::printf(
      "| Growth over 100,000 pools made and dropped | %+.1f MiB resident, %+.0f MiB of addresses, "
      "%+ld mappings | | (none) |\n",
      mib(after.resident) - mib(before.resident), mib(after.addresses) - mib(before.addresses),
      after.mappings - before.mappings);
}

}  // namespace

int main() try {
  std::puts(
      "| Memory for engines, on the CPU | devhal | Peer | Ratio (target) |\n|---|---|---|---|");
  growing_caches();
  committing_idle_pages();
  sleeping();
  many_pools();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
