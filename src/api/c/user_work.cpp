// Users' own work on a stream: launched and enqueued functions, and native work under an access.

#include <memory>

#include "api/c/boundary.h"
#include "base/text.h"

using namespace devhal;
using namespace devhal::detail;
using namespace devhal::detail::c;

struct devhal_access {
  StreamAccess value;
};

namespace {

/// A C function's context, with what is to happen to it in the end.
struct Closure {
  ~Closure() {
    if (release != nullptr) release(context);
  }

  void* context = nullptr;
  devhal_release_function release = nullptr;
};

/// Passes `queue` a C++ form of `function`. That may be called any number of times, as a graph
/// does, and its last copy releases the context.
template <class Function, class Queue>
void hand_over(Function function, void* context, devhal_release_function release, Queue queue) {
  const auto closure = std::make_shared<Closure>();
  closure->context = context;
  queue([function, closure](auto... native) {
    const int status = function(closure->context, native...);
    if (status != 0) throw DeviceError(concat("the function returned the status ", status));
  });
  closure->release = release;  // Only now, so that a refused call leaves the context alone.
}

void launch(const devhal_stream* stream, devhal_host_function function, void* context,
            devhal_release_function release, devhal_tensor* const* reads, std::size_t read_count,
            devhal_tensor* const* writes, std::size_t write_count, const char* name) {
  DEVHAL_REQUIRE(stream, function);
  hand_over(function, context, release, [&](auto call) {
    stream->value.launch(std::move(call), regions_of(reads, read_count),
                         regions_of(writes, write_count), or_empty(name));
  });
}

void begin(const devhal_stream* stream, devhal_tensor* const* reads, std::size_t read_count,
           devhal_tensor* const* writes, std::size_t write_count, const char* name,
           std::uintptr_t* native, devhal_access** access) {
  DEVHAL_REQUIRE(stream, native, access);
  *access = new devhal_access{{stream->value, regions_of(reads, read_count),
                               regions_of(writes, write_count), or_empty(name)}};
  *native = (*access)->value.handle();
}

}  // namespace

devhal_status devhal_stream_launch(const devhal_stream* stream, devhal_host_function function,
                                   void* context, devhal_release_function release,
                                   devhal_tensor* const* reads, std::size_t read_count,
                                   devhal_tensor* const* writes, std::size_t write_count) {
  return guarded(__func__, [&] {
    launch(stream, function, context, release, reads, read_count, writes, write_count, nullptr);
  });
}

devhal_status devhal_stream_launch_named(const devhal_stream* stream, devhal_host_function function,
                                         void* context, devhal_release_function release,
                                         devhal_tensor* const* reads, std::size_t read_count,
                                         devhal_tensor* const* writes, std::size_t write_count,
                                         const char* name) {
  return guarded(__func__, [&] {
    launch(stream, function, context, release, reads, read_count, writes, write_count, name);
  });
}

devhal_status devhal_stream_enqueue(const devhal_stream* stream, devhal_native_function function,
                                    void* context, devhal_release_function release,
                                    devhal_tensor* const* reads, std::size_t read_count,
                                    devhal_tensor* const* writes, std::size_t write_count,
                                    const char* name) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, function);
    hand_over(function, context, release, [&](auto call) {
      stream->value.enqueue(std::move(call), regions_of(reads, read_count),
                            regions_of(writes, write_count), or_empty(name));
    });
  });
}

devhal_status devhal_access_begin(const devhal_stream* stream, devhal_tensor* const* reads,
                                  std::size_t read_count, devhal_tensor* const* writes,
                                  std::size_t write_count, std::uintptr_t* native,
                                  devhal_access** access) {
  return guarded(__func__, [&] {
    begin(stream, reads, read_count, writes, write_count, nullptr, native, access);
  });
}

devhal_status devhal_access_begin_named(const devhal_stream* stream, devhal_tensor* const* reads,
                                        std::size_t read_count, devhal_tensor* const* writes,
                                        std::size_t write_count, const char* name,
                                        std::uintptr_t* native, devhal_access** access) {
  return guarded(__func__, [&] {
    begin(stream, reads, read_count, writes, write_count, name, native, access);
  });
}

devhal_status devhal_access_end(devhal_access* access) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(access);
    std::unique_ptr<devhal_access>(access)->value.finish();
  });
}

devhal_status devhal_access_fail(devhal_access* access) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(access);
    std::unique_ptr<devhal_access>(access)->value.finish(/*failed=*/true);
  });
}
