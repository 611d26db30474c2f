// Descriptions of tensors that come from elsewhere: DLPack's, and the handles of shared memory.

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "devhal/detail/dlpack.h"
#include "devhal/detail/sharing.h"
#include "devhal/mxnet/storage.h"
#include "fuzz/target.h"

namespace devhal::fuzz {
namespace {

using namespace detail;

std::int64_t take_number(std::string_view& text) {
  const std::string_view word = take_until(text, ' ');
  std::int64_t number = 0;
  std::from_chars(word.data(), word.data() + word.size(), number);
  return number;
}

template <class... Fields>
void take_numbers(std::string_view& text, Fields&... fields) {
  ((fields = static_cast<Fields>(take_number(text))), ...);
}

/// What an array's description claims, in numbers that cannot overflow.
struct Claim {
  explicit Claim(const ForeignArray& array) {
    const auto width = static_cast<double>(itemsize(array.dtype));
    end = width;
    for (std::size_t i = array.shape.size(); i-- > 0;) {
      const auto extent = static_cast<double>(array.shape[i]);
      const double stride = array.strides.empty() ? size : static_cast<double>(array.strides[i]);
      (stride < 0 ? begin : end) += stride * (extent - 1) * width;
      size *= extent;
      hollow = hollow || extent <= 0;
    }
  }

  bool hollow = false;  ///< It has no elements, or is no shape at all.
  double size = 1;
  double begin = 0;  ///< In bytes from the first element.
  double end;
};

const char* first_element(const ForeignArray& array) {
  return static_cast<const char*>(array.data) + array.offset;
}

void require_same_elements(const Tensor& tensor, const ForeignArray& array) {
  const auto width = static_cast<std::int64_t>(itemsize(array.dtype));
  for (std::int64_t element = 0; element < tensor.size(); ++element) {
    std::int64_t place = array.strides.empty() ? element : 0;
    std::int64_t rest = element;
    for (std::size_t i = array.strides.size(); i-- > 0; rest /= array.shape[i]) {
      place += rest % array.shape[i] * array.strides[i];
    }
    require(std::memcmp(static_cast<const char*>(tensor.data()) + element * width,
                        first_element(array) + place * width, width) == 0,
            "an import has the array's elements");
  }
}

/// Numbers between blanks: the fields below, then an extent for each axis, then any strides.
bool dlpack_import(std::string_view input) {
  std::vector<std::uint8_t> memory(4096);
  for (std::size_t i = 0; i < memory.size(); ++i) memory[i] = static_cast<std::uint8_t>(i % 251);
  dlpack::Versioned managed{};
  dlpack::Array& described = managed.array;
  int copy = 0;
  take_numbers(input, managed.major, managed.flags, described.place.type, described.place.id,
               described.element.code, described.element.bits, described.element.lanes,
               described.byte_offset, copy, described.rank);
  std::vector<std::int64_t> shape(std::clamp(described.rank, 0, 100));
  for (std::int64_t& extent : shape) extent = take_number(input);
  std::vector<std::int64_t> strides(input.empty() ? 0 : shape.size());
  for (std::int64_t& stride : strides) stride = take_number(input);
  described.data = memory.data();
  described.shape = shape.data();
  described.strides = strides.data();

  ForeignArray array;
  if (!accepts([&] { array = dlpack::describe(managed); })) return false;
  require(array.offset <= ~reinterpret_cast<std::uintptr_t>(array.data),
          "an offset does not wrap around");
  const Claim claim(array);
  const auto offset = static_cast<double>(described.byte_offset);
  const bool honest = offset + claim.begin >= 0 && offset + claim.end <= 4096 && claim.size <= 4096;
  const bool absurd = claim.end - claim.begin > 0x1p60 || claim.size > 0x1p63;
  // A consumer cannot tell a claim that is merely false.
  if (!array.device.is_host() || !(claim.hollow || honest || absurd)) return false;

  std::optional<Tensor> tensor;
  const auto choice = copy % 3 == 0 ? std::nullopt : std::optional(copy % 3 == 1);
  if (!accepts([&] { tensor = import_array(array, choice); })) return false;
  require(claim.hollow || honest, "an array that exceeds all memory is refused");
  require(tensor->shape() == array.shape && tensor->dtype() == array.dtype, "the shape is kept");
  require(claim.hollow || !choice || *choice == (tensor->data() != first_element(array)),
          "copy= is obeyed");
  require_same_elements(*tensor, array);
  return true;
}

/// The number by which handles name this process's shared memory.
std::int32_t own_ledger() {
  static const std::int32_t ledger = [] {
    const auto handle = mxnet::Storage::Get()->Alloc(1, mxnet::Context::CPUShared(0));
    mxnet::Storage::Get()->Free(handle);
    return handle.shared_pid;
  }();
  return ledger;
}

/// Flips the input's bits in a handle, but for those that would lead to another process's memory or
/// open ever more devices. The first byte changes its length, and the second spoils its checksum.
std::string forged_from(const std::string& handle, std::string_view input) {
  constexpr std::size_t kDevice = 2;
  constexpr std::size_t kLedger = 8;
  const std::int32_t ledger = own_ledger();
  require(std::memcmp(&handle[kLedger], &ledger, sizeof ledger) == 0, "the layout is as assumed");
  std::string flips(input);
  flips.resize(std::max<std::size_t>(flips.size(), 2));
  std::string forged = handle.substr(0, handle.size() - 8);
  forged.resize(std::max<std::ptrdiff_t>(0, std::ssize(forged) + static_cast<int8_t>(flips[0])));
  for (std::size_t i = 0; i < std::min(forged.size(), flips.size() - 2); ++i) {
    if (i < kDevice || i >= kLedger + sizeof ledger) {
      forged[i] = static_cast<char>(forged[i] ^ flips[i + 2]);
    }
  }
  if (forged.size() < kLedger + sizeof ledger) return forged;
  std::uint64_t sum = 0xcbf29ce484222325;
  for (const unsigned char byte : forged) sum = (sum ^ byte) * 0x100000001b3;
  sum += flips[1] == '!' ? 1 : 0;
  return forged.append(reinterpret_cast<const char*>(&sum), sizeof sum);
}

bool shared_handle(std::string_view input) {
  const Tensor block = empty({8, 4}, DType::float32, DeviceType::cpu_shared);
  const Tensor sent = block.slice(2, 4);
  const std::string handle = send_tensor(sent);
  std::optional<Tensor> received;
  const bool taken = accepts([&] { received = receive_tensor(forged_from(handle, input)); });
  const bool used_up = taken && received->size() != 0;
  if (used_up) {
    const auto offset = reinterpret_cast<std::uintptr_t>(received->data()) -
                        reinterpret_cast<std::uintptr_t>(block.data());
    require(offset < block.nbytes() && received->nbytes() <= block.nbytes() - offset,
            "a received tensor lies in the block that was sent");
    require(offset % itemsize(received->dtype()) == 0, "a received tensor is aligned");
  }
  require(accepts([&] { received = receive_tensor(handle); }) != used_up,
          "a handle is received once, and a refusal does not use it up");
  require(used_up || received->data() == sent.data(), "a handle gives the tensor that was sent");
  return taken;
}

/// Two numbers: what is added to a handle's `shared_id` and to its size.
bool storage_handle(std::string_view input) {
  mxnet::Storage& storage = *mxnet::Storage::Get();
  const mxnet::Storage::Handle sent = storage.Alloc(100, mxnet::Context::CPUShared(0));
  storage.SharedIncrementRefCount(sent);
  const auto attach = [&](std::int64_t id_change, std::int64_t size_change) {
    mxnet::Storage::Handle handle = sent;
    handle.dptr = nullptr;
    handle.shared_id = static_cast<int>(static_cast<std::uint64_t>(id_change) + sent.shared_id);
    handle.size += static_cast<std::size_t>(size_change);
    if (!accepts([&] { storage.Alloc(&handle); }) || handle.size == 0) return false;
    require(handle.dptr == sent.dptr && handle.size == sent.size, "only what was sent attaches");
    storage.Free(handle);
    return true;
  };
  const std::int64_t id_change = take_number(input);
  const bool taken = attach(id_change, take_number(input));
  require(attach(0, 0) != taken, "a handle attaches once, and a refusal does not use it up");
  storage.Free(sent);
  return taken;
}

/// For `shared_handle`: these bits of one byte.
std::string flipping(std::size_t place, char bits) {
  std::string input(66, '\0');
  input[2 + place] = bits;
  return input;
}

}  // namespace

std::vector<Target> tensor_targets() {
  return {
      {"dlpack",
       dlpack_import,
       {"1 0 1 0 2 32 1 0 0 2 3 4", "1 1 3 0 0 8 1 900 1 3 2 3 4 -100 1 7", "1 0 1 0 6 8 1 3 2 0",
        "1 0 1 0 2 64 1 2044 0 2 5 6 0 -2", "1 0 1 0 4 16 1 0 0 2 0 4611686018427387904",
        "1 0 1 0 1 8 1 0 0 2 2 2 9223372036854775807 -9223372036854775808",
        "1 0 1 0 1 8 1 -2 0 1 0"}},
      {"shared_handle",
       shared_handle,
       {"", "\x08", "\xF8", flipping(1, 1), flipping(32, 4), flipping(32, 1), flipping(40, 1)}},
      {"storage_handle", storage_handle, {"0 0", "1 0", "0 -1", "4294967296 0", "-262144 412"}},
  };
}

}  // namespace devhal::fuzz
