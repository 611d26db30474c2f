#pragma once

#include <vector>

#include "stream/stream_state.h"

// A kernel may be given a view whose bytes are only partly committed. The others are its *gaps*.

namespace devhal::detail {

/// As addresses.
using Gaps = std::vector<ByteRange>;

/// Readies the `partial` uses of work that is about to be submitted: their gaps hold no data, so
/// any poison there must not skip it. Returns the gaps if the stream's kernels check their indices.
Gaps prepare_gaps(StreamState& stream, const char* op, Uses uses);

/// Clears the poison in bytes whose contents are given up, after the queued work that uses them.
void forget_poison(StreamState& stream, const char* op, Use use);

/// The same for the poison that queued work may yet leave there. It uses a stream of that work.
void forget_later_poison(const char* op, Use use);

/// A payload that tells its kernels of the gaps that there were when it was submitted.
template <class Payload>
struct WithGaps {
  static constexpr WorkKind kKind = Payload::kKind;
  void run(Issuer& issuer, std::uint64_t seq) const {
    struct Reset {
      ~Reset() { issuer.gaps = {}; }
      Issuer& issuer;
    } reset{issuer};
    issuer.gaps = gaps;
    payload.run(issuer, seq);
  }
  Layouts layouts() const { return layouts_in(payload); }

  Payload payload;
  Gaps gaps;
};

}  // namespace devhal::detail
