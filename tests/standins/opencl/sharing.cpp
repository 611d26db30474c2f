// Counts the uses of memory objects that OpenCL leaves undefined, although PoCL gets them right:
//
// - to write an object while another queue uses it, whichever bytes each touches (appendix A);
// - to use a buffer and its sub-buffer, or overlapping sub-buffers, at once, unless both are only
//   read (clCreateSubBuffer).

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>

#include "layer.h"

extern "C" {
[[gnu::visibility("default")]] std::atomic<int> strict_undefined_uses{0};
}

namespace strict {
namespace {

/// All the bytes of a memory object, as a part of the outermost one.
struct Extent {
  explicit Extent(Use use) : writes(use.writes) {
    next->clGetMemObjectInfo(use.memory, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(void*),
                             static_cast<void*>(&root), nullptr);
    if (root == nullptr) root = use.memory;
    next->clGetMemObjectInfo(use.memory, CL_MEM_OFFSET, sizeof begin, &begin, nullptr);
    next->clGetMemObjectInfo(use.memory, CL_MEM_SIZE, sizeof size, &size, nullptr);
  }
  bool clashes_with(const Extent& other) const {
    return (writes || other.writes) && root == other.root && begin < other.begin + other.size &&
           other.begin < begin + size;
  }

  bool writes;
  cl_mem root = nullptr;
  std::size_t begin = 0, size = 0;
};

/// For each queue, how many of its commands come before.
using Clock = std::map<cl_command_queue, std::size_t>;

struct Command {
  cl_command_queue queue;
  cl_event event;
  Clock clock;  ///< It counts the command itself.
  std::vector<Extent> extents;
};

struct State {
  std::mutex mutex;
  std::map<cl_command_queue, Clock> clocks;
  std::vector<Command> unfinished;
  std::map<cl_kernel, std::map<cl_uint, Use>> arguments;
};
State& state = *new State;

}  // namespace

bool watching() {
  static const bool wanted = std::getenv("STRICT_WATCHES_SHARING") != nullptr;
  return wanted;
}

void note_uses_of_one_command(const std::vector<Use>& uses) {
  if (!watching()) return;
  for (const Use& a : uses) {
    for (const Use& b : uses) {
      if (a.memory != b.memory && Extent(a).clashes_with(Extent(b))) ++strict_undefined_uses;
    }
  }
}

void note_command(cl_command_queue queue, std::vector<Use> uses, std::span<const cl_event> after,
                  cl_event event) {
  if (!watching()) return;
  note_uses_of_one_command(uses);
  const std::lock_guard lock(state.mutex);
  Clock& clock = state.clocks[queue];
  ++clock[queue];
  std::erase_if(state.unfinished, [](const Command& command) {
    return is_complete(command.event) && next->clReleaseEvent(command.event) == CL_SUCCESS;
  });
  for (const Command& earlier : state.unfinished) {
    if (std::ranges::find(after, earlier.event) == after.end()) continue;
    for (const auto& [other, count] : earlier.clock) clock[other] = std::max(clock[other], count);
  }
  const std::vector<Extent> extents(uses.begin(), uses.end());
  for (const Command& earlier : state.unfinished) {
    if (earlier.clock.at(earlier.queue) <= clock[earlier.queue]) continue;
    for (const Extent& theirs : earlier.extents) {
      for (const Extent& ours : extents) strict_undefined_uses += int{ours.clashes_with(theirs)};
    }
  }
  if (event == nullptr) return;
  next->clRetainEvent(event);
  state.unfinished.push_back({queue, event, clock, extents});
}

void note_argument(cl_kernel kernel, cl_uint index, const void* value) {
  if (!watching()) return;
  cl_kernel_arg_address_qualifier space = 0;
  cl_kernel_arg_type_qualifier type = 0;
  if (next->clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space,
                               nullptr) != CL_SUCCESS) {
    std::abort();  // The count would stay 0 for no good reason.
  }
  next->clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_QUALIFIER, sizeof type, &type,
                           nullptr);
  const std::lock_guard lock(state.mutex);
  if (index == 0) state.arguments.erase(kernel);  // A released kernel may have had this address.
  if (space != CL_KERNEL_ARG_ADDRESS_GLOBAL) return;
  state.arguments[kernel][index] = {*static_cast<const cl_mem*>(value),
                                    (type & CL_KERNEL_ARG_TYPE_CONST) == 0};
}

std::vector<Use> uses_of(cl_kernel kernel) {
  std::vector<Use> uses;
  if (!watching()) return uses;
  const std::lock_guard lock(state.mutex);
  for (const auto& [index, use] : state.arguments[kernel]) uses.push_back(use);
  return uses;
}

}  // namespace strict
