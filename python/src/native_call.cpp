#include "native_call.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <tuple>

#include "c_function.h"
#include "devhal/error.h"
#include "interpreter.h"

namespace devhal::python {
namespace {

constexpr std::size_t kMostArguments = 16, kMostReals = 8;
using Word = std::uintptr_t;

struct NativeCall {
  /// Every supported ABI passes pointers and integers alike, has registers of their own for the
  /// first eight reals, and lets the callee ignore extra arguments.
  void operator()() const {
    const std::string& name = function->name;
    if (names_itself && !name.empty() && detail::is_tracing()) detail::name_running_function(name);
    const int status = or_sleep([this] {
      return std::apply(
          [this](auto... values) {
            return reinterpret_cast<int (*)(decltype(values)...)>(address)(values...);
          },
          std::tuple_cat(words, reals));
    });
    if (!function->restype.is_none() && status != 0) {
      throw DeviceError("the C function " + name + (name.empty() ? "" : " ") +
                        "returned the status " + std::to_string(status));
    }
  }

  Word address;
  std::shared_ptr<const CFunction> function;
  bool names_itself;
  SharedObject pointees = nullptr;  ///< Keeps alive what the pointers in `args` point to.
  std::array<Word, kMostArguments> words{};
  std::array<double, kMostReals> reals{};
};

/// A set of `struct` letters, which all lie within 64 of '?'.
class Letters {
 public:
  consteval Letters(const char* text) {
    for (; *text != 0; ++text) bits_ |= std::uint64_t{1} << (*text - '?');
  }
  bool has(char letter) const { return letter >= '?' && (bits_ >> (letter - '?') & 1) != 0; }

 private:
  std::uint64_t bits_ = 0;
};

bool among(char letter, Letters letters) { return letters.has(letter); }

bool fits(const CFunction& function, std::size_t tensors, std::size_t args) {
  const Letters rest = args == 0 ? Letters("lLqQ") : Letters("?bBhHiIlLqQfdP");
  std::size_t count = 0, reals = 0;
  for (const char letter : function.letters) {
    if (!among(letter, count++ < tensors ? Letters("P") : rest)) return false;
    reals += letter == 'f' || letter == 'd' ? 1 : 0;
  }
  return !function.argtypes.is_none() && tensors + args <= count &&
         count <= tensors + (args == 0 ? tensors : args) && count <= kMostArguments &&
         reals <= kMostReals;
}

[[noreturn]] void refuse_parameters(const CFunction& function, std::size_t tensors,
                                    std::size_t args) {
  const nb::str rest =
      args == 0
          ? nb::str("up to as many 64-bit sizes (or the numbers in args)")
          : nb::str("a pointer or a number for each of the {} args (up to {} of them floating)")
                .format(args, kMostReals);
  throw TypeError(nb::str("launch: a C function takes a pointer for each of the {} tensors, then "
                          "{}, {} arguments at most; its argtypes are {}")
                      .format(tensors, rest, kMostArguments, function.argtypes)
                      .c_str());
}

/// What a ctypes object keeps alive now. It forgets that when it is pointed elsewhere.
nb::object targets_of(nb::handle value) {
  nb::object root = nb::getattr(value, "_as_parameter_", value);
  for (nb::object base; !(base = nb::getattr(root, "_b_base_", nb::none())).is_none();) root = base;
  const nb::object kept = nb::getattr(root, "_objects", nb::none());
  return PyDict_Check(kept.ptr()) ? kept.attr("copy")() : kept;
}

/// One of `args`, on its way into a register.
struct Argument {
  nb::object type() const { return function.argtypes[parameter]; }

  template <class Refusal>
  [[noreturn]] void refuse(const char* fault) const {
    PyErr_Clear();
    throw Refusal(nb::str("launch: args[{}] is {!r}, which {} the function's {}")
                      .format(index, value, fault, type().attr("__name__"))
                      .c_str());
  }

  /// The number itself, if it came as one of ctypes'.
  nb::object number() const {
    const bool plain = PyLong_CheckExact(value.ptr()) || PyFloat_CheckExact(value.ptr());
    const bool wrapped = !plain && nb::isinstance(value, type());
    return wrapped ? nb::object(value.attr("value")) : nb::borrow(value);
  }

  Word as_real(char letter) const {
    const double real = PyFloat_AsDouble(number().ptr());
    if (PyErr_Occurred() != nullptr) refuse<TypeError>("does not convert to");
    return letter == 'd' ? std::bit_cast<Word>(real)
                         : std::bit_cast<std::uint32_t>(static_cast<float>(real));
  }

  /// ctypes would drop the high bits without a word.
  Word as_integer(char letter) const {
    const nb::object integer = nb::steal(PyNumber_Index(number().ptr()));
    if (!integer) refuse<TypeError>("does not convert to");
    const int bits = letter == '?'         ? 1
                     : among(letter, "bB") ? 8
                     : among(letter, "hH") ? 16
                     : among(letter, "iI") ? 32
                                           : 64;
    const bool is_signed = letter >= 'a';
    const Word word = is_signed ? static_cast<Word>(PyLong_AsLongLong(integer.ptr()))
                                : PyLong_AsUnsignedLongLong(integer.ptr());
    const Word from_least = is_signed ? word + (Word{1} << (bits - 1)) : word;
    if (PyErr_Occurred() != nullptr || (bits < 64 && from_least >> bits != 0)) {
      refuse<ValueError>("is out of the range of");
    }
    return word;
  }

  /// An address, None, or whatever ctypes takes for the parameter, which is added to `pointees`.
  Word as_pointer(nb::object& pointees) const {
    if (value.is_none()) return 0;
    if (PyLong_Check(value.ptr())) return as_integer('P');
    // To learn what ctypes would pass, have it call a function that returns its argument.
    static nb::handle echo;
    if (!echo) {
      const nb::object ctypes = nb::module_::import_("ctypes");
      const auto address = reinterpret_cast<Word>(+[](void* pointer) { return pointer; });
      echo = ctypes.attr("PYFUNCTYPE")(ctypes.attr("c_size_t"))(address).release();
    }
    try {
      const nb::object converted = invoke(type().attr("from_param"), value);
      pointees =
          nb::make_tuple(value, converted, targets_of(value), pointees ? pointees : nb::none());
      return nb::cast<Word>(invoke(echo, converted));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
    }
    refuse<TypeError>("does not convert to");
  }

  const CFunction& function;
  std::size_t parameter;
  std::size_t index;
  nb::handle value;
};

}  // namespace

std::function<void()> native_call(nb::handle callable, const std::vector<Tensor>& reads,
                                  const std::vector<Tensor>& writes, const nb::tuple& args,
                                  bool names_itself) {
  std::shared_ptr<const CFunction> found = as_c_function(callable);
  if (!found) return nullptr;
  const CFunction& function = *found;
  const std::size_t count = reads.size() + writes.size();
  if (!fits(function, count, args.size())) refuse_parameters(function, count, args.size());
  NativeCall call{function.address(), std::move(found), names_itself};
  if (call.address == 0) throw ValueError("launch: the C function pointer is null");

  for (std::size_t i = 0; i < count; ++i) {
    const Tensor& tensor = i < reads.size() ? reads[i] : writes[i - reads.size()];
    call.words[i] = reinterpret_cast<Word>(tensor.data());
    if (count + i < kMostArguments) call.words[count + i] = static_cast<Word>(tensor.size());
  }
  nb::object pointees;
  for (std::size_t i = 0, words = count, reals = 0; i < args.size(); ++i) {
    const Argument argument{function, count + i, i, args[i]};
    const char letter = function.letters[count + i];
    if (letter == 'f' || letter == 'd') {
      call.reals[reals++] = std::bit_cast<double>(argument.as_real(letter));
    } else {
      call.words[words++] =
          letter == 'P' ? argument.as_pointer(pointees) : argument.as_integer(letter);
    }
  }
  if (pointees) call.pointees = share(std::move(pointees));
  return call;
}

}  // namespace devhal::python
