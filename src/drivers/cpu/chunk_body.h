#pragma once

#include <cstdint>

namespace devhal::detail::cpu {

/// A loop body that takes a chunk's number. It refers to a callable, which must not throw.
class ChunkBody {
 public:
  template <class Body>
  explicit ChunkBody(const Body& body)
      : body_(&body), call_([](const void* erased, std::int64_t chunk) {
          (*static_cast<const Body*>(erased))(chunk);
        }) {}

  void operator()(std::int64_t chunk) const { call_(body_, chunk); }

 private:
  const void* body_;
  void (*call_)(const void*, std::int64_t);
};

}  // namespace devhal::detail::cpu
