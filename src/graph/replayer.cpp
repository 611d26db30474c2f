#include "graph/replayer.h"

#include <algorithm>
#include <deque>
#include <map>

#include "stream/gaps.h"
#include "stream/submit.h"
#include "stream/work.h"

namespace devhal::detail {
namespace {

constexpr const char* kName = "replay";

/// What the steps do to each byte outside `own`: a write if any step writes it, else a read. It
/// is `partial` if every step's use is.
std::vector<Use> merged_uses(const std::vector<RecordedStep>& steps, const Allocation* own) {
  struct Touch {
    bool used = false;
    bool written = false;
    bool needs_memory = false;
    bool operator==(const Touch&) const = default;
  };
  std::map<const Allocation*, std::size_t> places;
  std::deque<std::pair<Use, RangeMap<Touch>>> blocks;
  for (const RecordedStep& step : steps) {
    for (const Use& use : step.uses) {
      if (use.block == own) continue;
      const auto [place, is_new] = places.try_emplace(use.block, blocks.size());
      if (is_new) blocks.emplace_back().first = use;
      blocks[place->second].second.update(use.range, [&](ByteRange /*bytes*/, Touch& touch) {
        touch = {true, touch.written || use.access == Access::write,
                 touch.needs_memory || !use.partial};
      });
    }
  }
  std::vector<Use> uses;
  for (const auto& [model, touches] : blocks) {
    touches.visit(kAllBytes, [&](ByteRange bytes, Touch touch) {
      uses.push_back(model);
      uses.back().range = bytes;
      uses.back().access = touch.written ? Access::write : Access::read;
      uses.back().partial = !touch.needs_memory;
    });
  }
  return uses;
}

/// What `Issuer::issue` does for a command.
void give_step(Issuer& issuer, std::uint64_t seq, const RecordedStep& step) {
  const bool troubled = issuer.troubled(seq);
  if (troubled) [[unlikely]] {
    set_poison(step.fresh, nullptr);  // It was in the temporaries that had these bytes before.
    if (step.kind != WorkKind::graph && issuer.skip(step.name, step.kind, step.uses, seq)) return;
  }
  try {
    step.work->give(issuer, seq);
    if (troubled && step.kind != WorkKind::graph) set_poison(step.uses, nullptr);
  } catch (...) {
    issuer.keep_error(step.name, step.uses, seq, step.work->layouts());
  }
}

}  // namespace

const FailurePtr& never_replayed() {
  static const auto* const failure = new FailurePtr(
      silent_failure("it is a result of a graph's capture, and that graph has not been replayed"));
  return *failure;
}

struct Replayer::Replay {
  static constexpr WorkKind kKind = WorkKind::graph;
  void give(Issuer& issuer, std::uint64_t seq) const { replayer->give(issuer, seq); }
  void run(Issuer& issuer, std::uint64_t seq) const {
    give(issuer, seq);
    if (!issuer.device().failed()) issuer.mark(seq, replayer->host_writes_);
  }

  std::shared_ptr<Replayer> replayer;
  GraphMemory memory;  ///< Only for a step of another graph.
};

Replayer::Replayer(Captured captured) : captured_(std::move(captured)) {
  if (captured_.steps.empty()) return;
  Allocation* const block = captured_.block;
  uses_ = merged_uses(captured_.steps, block);
  host_writes_ = host_writes_in(uses_);
  has_partial_uses_ = std::ranges::any_of(uses_, &Use::partial);
  uses_.push_back(make_use(block, 0, block->bytes, Access::write));

  const Backend& backend = captured_.device->backend();
  for (const RecordedStep& step : captured_.steps) {
    const bool batches = !backend.synchronous() && step.work->batches(backend);
    if (runs_.empty() || runs_.back().batches != batches) runs_.push_back({{&step, 0}, batches});
    runs_.back().steps = {runs_.back().steps.data(), &step + 1};
  }
}

Replayer::~Replayer() {
  const Unlocked unlocked(std::ranges::any_of(runs_, [](const Run& run) { return !!run.batch; }));
  runs_.clear();
}

void Replayer::replay(StreamState& stream, const GraphMemory& memory) {
  for (const auto& [point, moment] : captured_.waits) stream.submit_wait(point, moment);
  notify(&Observer::made_temporary, uses_.back());
  Replay replay{shared_from_this(), is_capturing() ? memory : nullptr};
  if (Gaps gaps = has_partial_uses_ ? prepare_gaps(stream, kName, uses_) : Gaps(); !gaps.empty()) {
    stream.submit(Command{kName, uses_, WithGaps<Replay>{std::move(replay), std::move(gaps)},
                          Dispatch::stream_thread});
  } else {
    stream.submit(Command{kName, uses_, std::move(replay), direct_if(one_call_)});
  }
}

void Replayer::give(Issuer& issuer, std::uint64_t seq) {
  if (!std::exchange(cured_, true)) {
    for (const Use& use : captured_.uncomputed) cure_poison(use, never_replayed());
  }
  bool batched = false;
  for (Run& run : runs_) {
    batched = run.batches && give_batch(issuer, seq, run);
    if (batched) continue;
    for (const RecordedStep& step : run.steps) give_step(issuer, seq, step);
  }
  one_call_ = batched && runs_.size() == 1;
  if (any_poison()) set_poison({&uses_.back(), 1}, nullptr);
}

bool Replayer::give_batch(Issuer& issuer, std::uint64_t seq, Run& run) {
  // Poison must pass from step to step.
  if (issuer.stopped(seq) || (any_poison() && meets_poison())) return false;
  try {
    return issuer.queue().launch_batch(run.batch, [&] {
      for (const RecordedStep& step : run.steps) step.work->give(issuer, seq);
    });
  } catch (...) {  // Nothing was queued, and each step will meet the error itself.
    issuer.device().fail_if_fatal(std::current_exception());
    return false;
  }
}

bool Replayer::meets_poison() const {
  return std::ranges::any_of(uses_, [](Use use) {
    use.access = Access::read;
    return find_poison({&use, 1}) != nullptr;
  });
}

}  // namespace devhal::detail
