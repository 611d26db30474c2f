// MemPools.

#include "api/c/boundary.h"

using namespace devhal;
using namespace devhal::detail::c;

struct devhal_mem_pool {
  MemPool value;
};

devhal_status devhal_mem_pool_create(const char* name, std::size_t limit,
                                     devhal_alloc_function alloc_function,
                                     devhal_free_function free_function, devhal_mem_pool** pool) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(pool);
    MemPoolOptions options{.name = or_empty(name), .limit = limit};
    if (alloc_function != nullptr || free_function != nullptr)
      options.allocator.emplace(alloc_function, free_function);
    *pool = new devhal_mem_pool{MemPool(std::move(options))};
  });
}

devhal_status devhal_mem_pool_free(devhal_mem_pool* pool) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(pool);
    delete pool;
  });
}

devhal_status devhal_use_mem_pool(const devhal_mem_pool* pool) {
  return guarded(__func__, [&] {
    static thread_local std::optional<MemPoolGuard> guard;
    guard.reset();
    if (pool != nullptr) guard.emplace(pool->value);
  });
}

devhal_status devhal_mem_pool_stats(const devhal_mem_pool* pool, std::size_t* values,
                                    std::size_t count) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(pool);
    give(pool->value.memory_stats(), values, count);
  });
}

devhal_status devhal_mem_pool_reset_peaks(const devhal_mem_pool* pool) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(pool);
    pool->value.reset_peaks();
  });
}

devhal_status devhal_mem_pool_sleep(const devhal_mem_pool* pool, std::int32_t keep) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(pool);
    pool->value.sleep(keep != 0);
  });
}

devhal_status devhal_mem_pool_wake(const devhal_mem_pool* pool) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(pool);
    pool->value.wake();
  });
}

devhal_status devhal_mem_pool_is_asleep(const devhal_mem_pool* pool, std::int32_t* asleep) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(pool, asleep);
    *asleep = pool->value.is_asleep() ? 1 : 0;
  });
}
