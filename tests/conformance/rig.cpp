#include "conformance/rig.h"

#include <chrono>
#include <cstring>
#include <thread>

namespace devhal::test {

using detail::Address;
using detail::CopyEnd;

void await(detail::Marker& marker) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!marker.poll()) {
    if (std::chrono::steady_clock::now() > deadline) throw TimeoutError("a marker never completed");
    std::this_thread::yield();
  }
}

Rig::Rig(detail::Driver& driver, int id, int priority) : id_(id) {
  const auto counted = driver.enumerate();
  if (counted.count == 0) throw DeviceError("no device to test: " + counted.note);
  backend_ = driver.open(id);
  queue_ = backend_->create_queue(priority);
}

Rig::~Rig() { release_down_to(0); }

void Rig::release_down_to(std::size_t blocks) {
  for (; blocks_.size() > blocks; blocks_.pop_back()) {
    backend_->memory().release(blocks_.back().handle, blocks_.back().bytes);
  }
}

Address Rig::allocate(std::size_t bytes) {
  bytes += backend_->memory().traits().padding;
  const std::uintptr_t handle = backend_->memory().allocate(bytes);
  if (handle == 0) throw OutOfMemoryError("the device refused a test's memory");
  blocks_.push_back({handle, bytes});
  return {handle, 0};
}

Address Rig::upload(const Bytes& bytes) {
  const Address address = allocate(bytes.size());
  write(address, bytes);
  return address;
}

void Rig::write(Address to, const Bytes& bytes) {
  queue_->copy(on_device(to), {detail::address_of(bytes.data()), CopyEnd::Kind::pageable},
               bytes.size());
  finish();
}

Bytes Rig::read(Address from, std::size_t bytes) {
  Bytes result(bytes);
  queue_->copy({detail::address_of(result.data()), CopyEnd::Kind::pageable}, on_device(from),
               bytes);
  finish();
  return result;
}

void Rig::launch(detail::Queue& queue, const detail::BuiltinOp& kernel, int times) {
  detail::Planner* planner = backend_->planner();
  const std::size_t bytes = planner != nullptr ? planner->workspace_bytes(kernel) : 0;
  const detail::Workspace workspace{bytes != 0 ? allocate(bytes) : Address(), bytes};
  for (int i = 0; i < times; ++i) {
    bytes != 0 ? queue.launch_in(workspace, kernel) : queue.launch(kernel);
  }
}

Bytes Rig::run(const Case& what, bool aligned) {
  // One image holds the operands, with filler between.
  constexpr std::size_t kGap = 256;
  constexpr std::byte kFiller{0xfd};
  Bytes image;
  const auto place = [&](const Bytes& operand, DType dtype) {
    const std::size_t offset = (image.size() / kGap + 2) * kGap + (aligned ? 0 : itemsize(dtype));
    image.resize(offset + operand.size() + kGap, kFiller);
    if (!operand.empty()) std::memcpy(&image[offset], operand.data(), operand.size());
    return offset;
  };
  detail::BuiltinOp kernel = what.kernel;
  const std::size_t size = what.output_bytes();
  const std::array in = {place(what.in[0], kernel.input_dtype),
                         place(what.in[1], kernel.input_dtype)};
  const std::size_t out =
      what.in_place >= 0 ? in[what.in_place] : place(Bytes(size, kFiller), kernel.dtype);

  const std::size_t blocks = blocks_.size();
  const Address base = upload(image);
  kernel.out = base + out;
  for (int i = 0; i < input_count(kernel.op); ++i) {
    if (i != kernel.immediate_input) kernel.in[i] = base + in[i];
  }
  launch(*queue_, kernel);
  const Bytes after = read(base, image.size());
  release_down_to(blocks);

  std::memcpy(&image[out], &after[out], size);
  if (!same(image, after)) throw DeviceError(what.describe() + " wrote outside its output");
  return {&after[out], &after[out] + size};
}

std::string Rig::check(const Case& what) {
  const Bytes expected = what.expected();
  const std::string difference = what.difference(run(what), expected);
  return difference.empty() ? what.difference(run(what, true), expected) : difference;
}

}  // namespace devhal::test
