#include "base/address_space.h"

#include <malloc.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <bit>

namespace devhal::detail {
namespace {

constexpr std::size_t kHeadroom = std::size_t{16} << 20;

bool has_limit(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace

Headroom::Headroom() noexcept : limited_(has_limit(RLIMIT_AS) || has_limit(RLIMIT_DATA)) {
  if (!limited_) return;
  void* const kept = mmap(nullptr, kHeadroom, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (kept != MAP_FAILED) kept_ = kept;
}

Headroom::~Headroom() {
  if (kept_ != nullptr) munmap(kept_, kHeadroom);
}

// The kernel puts those random bytes on the first stack, which is at the top.
std::size_t address_space_size() { return std::bit_ceil(getauxval(AT_RANDOM)); }

void trim_heap() noexcept { malloc_trim(0); }

}  // namespace devhal::detail
