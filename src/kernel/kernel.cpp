// A call of a user's kernel: checks it against the signature, finds its program, and submits it.

#include "devhal/kernel.h"

#include <atomic>
#include <bit>
#include <cmath>

#include "base/names.h"
#include "base/text.h"
#include "kernel/portable.h"
#include "kernel/programs.h"
#include "kernel/signature.h"
#include "runtime/growth.h"
#include "runtime/ops.h"
#include "runtime/registry.h"
#include "runtime/selection.h"
#include "tensor/internals.h"
#include "tensor/promotion.h"

namespace devhal {
namespace detail {
namespace {

using Arguments = std::span<const Operand>;

/// What makes one call need another program than the next.
struct Variant {
  static constexpr auto kUnknown = static_cast<DType>(0xff);

  DeviceState* device = nullptr;
  std::array<DType, Signature::kMostTypeLetters> letters{kUnknown, kUnknown, kUnknown, kUnknown,
                                                         kUnknown, kUnknown, kUnknown, kUnknown};
  GridKind grid = GridKind::items;
  bool overlapping = false;
  bool checked = false;

  friend bool operator==(const Variant&, const Variant&) = default;
};

/// A number of a type letter that no tensor has.
DType natural_dtype(const Scalar& number) {
  if (number.beyond_int64() != 0) return DType::uint64;
  constexpr std::array kDTypes = {DType::bool_, DType::int64, DType::float64};
  return kDTypes[number.value().index()];
}

/// What a call gathers from its arguments.
struct Call {
  Call() noexcept {}  // NOLINT(modernize-use-equals-default): `{}` would zero the lists.

  [[gnu::always_inline]] void add_tensor(const KernelParameter& parameter, const Tensor& tensor) {
    Use use = parameter.is_written() ? writing(tensor) : reading(tensor);
    use.partial = use.block->grows_in_place();
    if (use.partial && use.base.handle == 0) [[unlikely]] {
      give_address(*use.block);
      use.base = use.block->address;
    }
    for (const Use& earlier : uses) {
      variant.overlapping |= earlier.block == use.block && earlier.range.overlaps(use.range) &&
                             (earlier.access == Access::write || parameter.is_written());
    }
    launch.arguments.back() = {use.address(), use.bytes()};
    for (const Access access : {Access::read, Access::write}) {
      if (access == Access::read ? !parameter.is_read() : !parameter.is_written()) continue;
      use.access = access;
      new (uses.append()) Use(use);
      layouts.add(tensor.dtype(), tensor.shape());
    }
  }

  Variant variant;
  KernelLaunch launch;
  UseList uses;
  PackedLayouts layouts;
};

}  // namespace

class KernelState {
 public:
  KernelState(std::string text, std::optional<std::string> portable, KernelOptions chosen)
      : signature_text(std::move(text)),
        signature(parse_signature(signature_text)),
        body(std::move(portable)),
        options(std::move(chosen)),
        name_(lasting_name(signature.name, "kernel")) {
    if (!body && !options.cpu && !options.cuda && !options.opencl) {
      refuse<ValueError>("the kernel has no body");
    }
    for (const auto& source : {body, {options.header}, options.cpu, options.cuda, options.opencl}) {
      if (source && source->find('\0') != source->npos) refuse<ValueError>("the source has a NUL");
    }
    for (const KernelParameter& parameter : signature.parameters) {
      letter_slots_.push_back(signature.type_letters.find(parameter.type_letter));
    }
  }
  ~KernelState() {
    for (const Compiled* next = compiled_; next != nullptr;) delete std::exchange(next, next->next);
  }
  KernelState(const KernelState&) = delete;
  KernelState& operator=(const KernelState&) = delete;

  void call(Arguments arguments, const LaunchShape& shape, const std::optional<Stream>& chosen) {
    if (arguments.size() != signature.parameters.size()) {
      refuse<TypeError>("the call has ", arguments.size(), " arguments, but the signature ",
                        quoted(signature_text), " has ", signature.parameters.size());
    }
    Call call;
    read_tensors(arguments, call);  // First, since they say what the type letters stand for.
    read_numbers(arguments, call);
    StreamState& stream = stream_for(chosen, call.variant);
    const bool runs = read_shape(shape, call.variant, call.launch);
    call.launch.program = &program(call.variant);
    if (!runs) return;
    call.launch.program->require_fit(call.launch);
    submit_kernel(stream, name_, call.uses, call.launch, call.layouts);
  }

  const std::string signature_text;
  const Signature signature;
  const std::optional<std::string> body;
  const KernelOptions options;

 private:
  struct Compiled {
    Variant variant;
    const Program& program;
    const Compiled* next;
  };

  template <class Refusal, class... Parts>
  [[noreturn, gnu::noinline]] void refuse(const Parts&... parts) const {
    throw Refusal(concat(signature.name, ": ", parts...));
  }

  DType dtype_of(std::size_t i, const Variant& variant) const {
    const KernelParameter& parameter = signature.parameters[i];
    return parameter.type_letter != 0 ? variant.letters[letter_slots_[i]] : parameter.dtype;
  }

  void read_tensors(Arguments arguments, Call& call) const {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const KernelParameter& parameter = signature.parameters[i];
      const Tensor* tensor = arguments[i].tensor();
      if (parameter.is_tensor() != (tensor != nullptr)) {
        refuse<TypeError>(parameter.name, tensor != nullptr ? " must be a number, not a Tensor"
                                                            : " must be a Tensor, not a number");
      }
      new (call.launch.arguments.append()) KernelArgument();
      if (tensor == nullptr) continue;
      check_tensor(i, *tensor, call.variant);
      if (tensor->size() != 0) call.add_tensor(parameter, *tensor);
    }
  }

  void read_numbers(Arguments arguments, Call& call) const {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].tensor() != nullptr) continue;
      const Scalar& number = arguments[i].scalar();
      DType dtype = dtype_of(i, call.variant);
      if (dtype == Variant::kUnknown) {
        dtype = call.variant.letters[letter_slots_[i]] = natural_dtype(number);
      }
      call.launch.arguments[i].address.handle = number_for(signature.parameters[i], number, dtype);
    }
  }

  void check_tensor(std::size_t i, const Tensor& tensor, Variant& variant) const {
    const KernelParameter& parameter = signature.parameters[i];
    const DType dtype = tensor.dtype(), wanted = dtype_of(i, variant);
    if (!has_casts(dtype)) {
      refuse<TypeError>(parameter.name, " holds ", name(dtype),
                        ", which kernels do not know; pass a view() of another dtype");
    }
    if (wanted == Variant::kUnknown) {
      variant.letters[letter_slots_[i]] = dtype;
    } else if (dtype != wanted) {
      refuse<TypeError>(
          parameter.name, " must hold ", name(wanted),
          parameter.type_letter == 0
              ? ""
              : concat(", as an earlier ", std::string(1, parameter.type_letter), " does"),
          ", not ", name(dtype), "; cast() it, or change the signature");
    }
    if (parameter.is_written() && tensor.is_read_only()) {
      refuse<ValueError>(parameter.name, " is read-only, as the array that it shares is; ",
                         "declare it const, or pass a copy");
    }
    DeviceState& device = TensorInternals::device(tensor).compute();
    if (variant.device != nullptr && variant.device != &device) {
      refuse<ValueError>(parameter.name, " is on ", tensor.device().str(),
                         ", but an earlier tensor is on ", variant.device->device().str(),
                         "; move one with to()");
    }
    variant.device = &device;
  }

  StreamState& stream_for(const std::optional<Stream>& chosen, Variant& variant) const {
    if (variant.device == nullptr) {
      variant.device = &open_device(chosen ? chosen->device() : current_device()).compute();
    }
    StreamState& stream = chosen ? Internals::state(*chosen) : selected_state(*variant.device);
    if (&stream.device() != variant.device) {
      refuse<ValueError>("the stream belongs to ", stream.device().device().str(),
                         ", so it cannot run work on ", variant.device->device().str());
    }
    variant.checked = stream.synchronous() && variant.device->checks_hazards;
    return stream;
  }

  const std::optional<std::string>& own_body(const Variant& variant) const {
    static const std::optional<std::string> none;
    switch (variant.device->device().type()) {
      case DeviceType::cpu: return options.cpu;
      case DeviceType::gpu: return options.cuda;
      case DeviceType::opencl: return options.opencl;
      default: return none;
    }
  }

  /// Returns whether there is anything to run.
  bool read_shape(const LaunchShape& shape, Variant& variant, KernelLaunch& launch) const {
    if (shape.items && shape.groups) refuse<ValueError>("give items= or groups=, not both");
    launch.count = shape.items.value_or(shape.groups.value_or(0));
    variant.grid = shape.items ? GridKind::items : GridKind::groups;
    if (launch.count < 0) {
      refuse<ValueError>(shape.items ? "items" : "groups", " is ", launch.count, ", below 0");
    }
    if (shape.grid || shape.block) [[unlikely]] {
      const bool runs = read_native_shape(shape, launch);
      if (own_body(variant) && !variant.device->device().is_host()) {
        variant.grid = GridKind::native;
        return runs;
      }
    }
    if (!shape.items && !shape.groups) {
      refuse<ValueError>("give items= or groups=, to say how often the body runs",
                         shape.grid ? "; grid= serves only a body of CUDA's or OpenCL's own" : "");
    }
    return launch.count != 0;
  }

  bool read_native_shape(const LaunchShape& shape, KernelLaunch& launch) const {
    if (!shape.grid || !shape.block) refuse<ValueError>("give grid= and block= together");
    const auto narrowed = [&](const char* what, Dim3 size, std::int64_t least) {
      for (const std::int64_t extent : {size.x, size.y, size.z}) {
        if (extent >= least && extent <= INT32_MAX) continue;
        refuse<ValueError>(what, " has the extent ", extent, ", which is not from ", least, " to ",
                           INT32_MAX);
      }
      return std::array{static_cast<std::uint32_t>(size.x), static_cast<std::uint32_t>(size.y),
                        static_cast<std::uint32_t>(size.z)};
    };
    launch.grid = narrowed("grid", *shape.grid, 0);
    launch.block = narrowed("block", *shape.block, 1);
    return std::ranges::count(launch.grid, 0U) == 0;
  }

  std::uintptr_t number_for(const KernelParameter& parameter, const Scalar& number,
                            DType dtype) const {
    const double* const real = std::get_if<double>(&number.value());
    if (!is_floating(dtype) && real != nullptr && number.beyond_int64() == 0) {
      refuse<TypeError>(parameter.name, " is ", name(dtype), ", so it takes an integer, not ",
                        *real);
    }
    // A half is computed in float32, so its number need not lose more than that.
    const DType passed = is_floating(dtype) && dtype != DType::float64 ? DType::float32 : dtype;
    std::uintptr_t bits = 0;
    try {
      bits = std::bit_cast<std::uintptr_t>(encode("the number", number, passed));
    } catch (const OverflowError& error) {
      refuse<OverflowError>("for ", parameter.name, ", ", error.what());
    }
    if (passed == DType::float32 && real != nullptr && std::isfinite(*real) &&
        std::isinf(std::bit_cast<float>(static_cast<std::uint32_t>(bits)))) {
      refuse<OverflowError>("for ", parameter.name, ", the number is out of bounds for float32");
    }
    return bits;
  }

  const Program& program(const Variant& variant) {
    for (const Compiled* known = compiled_; known != nullptr; known = known->next) {
      if (known->variant == variant) return known->program;
    }
    return compile(variant);
  }

  [[gnu::noinline]] const Program& compile(const Variant& variant) {
    require_host_thread(name_);
    const std::optional<std::string>& own = own_body(variant);
    if (!own && !body) {
      refuse<ValueError>("the kernel has no body for ", variant.device->device().str());
    }
    KernelSource source{.name = signature.name,
                        .parameters = signature.parameters,
                        .header = options.header,
                        .body = own ? *own : body.value_or(""),
                        .own_body = own.has_value(),
                        .grid = variant.grid,
                        .overlapping = variant.overlapping,
                        .checked = variant.checked};
    for (std::size_t i = 0; i < source.parameters.size(); ++i) {
      source.parameters[i].dtype = dtype_of(i, variant);
    }
    make_portable(source);
    auto* const added = new Compiled{variant, program_for(*variant.device, source), compiled_};
    while (!compiled_.compare_exchange_weak(added->next, added)) {
    }
    return added->program;
  }

  const char* const name_;
  std::vector<std::size_t> letter_slots_;  ///< For each parameter, its place in `Variant::letters`.
  std::atomic<const Compiled*> compiled_{nullptr};
};

}  // namespace detail

Kernel::Kernel(std::string signature, std::optional<std::string> body, KernelOptions options)
    : state_(std::make_shared<detail::KernelState>(std::move(signature), std::move(body),
                                                   std::move(options))) {}

void Kernel::operator()(std::span<const Operand> arguments, const LaunchShape& shape,
                        const std::optional<Stream>& stream) const {
  state_->call(arguments, shape, stream);
}

const std::string& Kernel::name() const { return state_->signature.name; }
const std::string& Kernel::signature() const { return state_->signature_text; }
const std::optional<std::string>& Kernel::body() const { return state_->body; }
const KernelOptions& Kernel::options() const { return state_->options; }

}  // namespace devhal
