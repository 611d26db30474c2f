#include "tools/races/strands.h"

namespace devhal::detail::races {

std::string Strand::label_at(std::uint64_t count) const {
  for (auto stream = streams.rbegin(); stream != streams.rend(); ++stream) {
    if (stream->after < count) return stream->label;
  }
  return "a stream that has been dropped";
}

Strand& Strands::join(Device device, std::uintptr_t native, std::string label,
                      const VectorClock& host, const VectorClock& waited_by_any) {
  constexpr std::size_t kMostStreams = 16;
  if (native != 0) {
    for (const auto& strand : all_) {
      if (strand->device != device || strand->native != native) continue;
      if (strand->users++ == 0) std::erase(vacant_, strand.get());
      return *strand;
    }
  }
  auto vacant = std::ranges::find_if(vacant_, [&](const Strand* strand) {
    const VectorClock& known = strand->open_to == 0 ? waited_by_any : host;
    return strand->device == device && strand->native == 0 &&
           known[strand->index] >= strand->clock[strand->index] && known.covers(strand->clock);
  });
  if (vacant == vacant_.end() && vacant_.size() >= kMostVacant) vacant = vacant_.begin();
  Strand* strand = nullptr;
  if (vacant != vacant_.end()) {
    strand = *vacant;
    vacant_.erase(vacant);
    const std::uint64_t count = strand->clock[strand->index];
    strand->clock = {};  // The old stream's waits are not the new one's.
    strand->clock.advance(strand->index, count);
    strand->merged_host = 0;
  } else {
    strand = all_.emplace_back(std::make_unique<Strand>()).get();
    strand->index = static_cast<std::uint32_t>(all_.size() - 1);
    vacant_.reserve(all_.capacity());  // So that `leave` needs no memory.
  }
  strand->device = device;
  strand->native = native;
  strand->users = 1;
  strand->streams.push_back({strand->clock[strand->index], std::move(label)});
  if (strand->streams.size() > kMostStreams) strand->streams.pop_front();
  return *strand;
}

void Strands::leave(Strand& strand) {
  if (--strand.users == 0) vacant_.push_back(&strand);
}

void Strands::note_wait(std::uint32_t thread, const VectorClock& host) {
  for (const auto& strand : all_) {
    if (strand->open_to == thread && host[strand->index] >= strand->clock[strand->index])
      strand->open_to = 0;
  }
}

VectorClock Strands::everything_on(Device device) const {
  VectorClock clock;
  for (const auto& strand : all_) {
    if (strand->device == device) clock.merge(strand->clock);
  }
  return clock;
}

}  // namespace devhal::detail::races
