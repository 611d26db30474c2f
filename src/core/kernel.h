#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/address.h"
#include "core/range_map.h"
#include "devhal/detail/small_vector.h"
#include "devhal/dtype.h"

// Users' kernels, as drivers see them. docs/guides/kernels.md defines their language.

namespace devhal::detail {

/// What the names in a portable body begin with, by the time a driver has it.
inline constexpr std::string_view kUserPrefix = "devhal_user_";

struct KernelParameter {
  enum class Role : std::uint8_t {
    number,
    read,       ///< `const T*`
    update,     ///< `T*`
    overwrite,  ///< `out T*`
  };

  std::string name;
  Role role = Role::number;
  DType dtype = DType::float32;
  char type_letter = 0;  ///< Set if the signature leaves the dtype to the arguments.

  bool is_tensor() const { return role != Role::number; }
  bool is_read() const { return role == Role::read || role == Role::update; }
  bool is_written() const { return role == Role::update || role == Role::overwrite; }
};

/// How a launch says what to run.
enum class GridKind : std::uint8_t {
  items,
  groups,
  native,  ///< In the vendor's own terms, for a target's own body.
};

/// All that decides one compiled form of a kernel.
struct KernelSource {
  std::string name;  ///< An identifier.
  std::vector<KernelParameter> parameters;
  std::string header;
  std::string body;
  bool own_body = false;  ///< The body was written for this driver alone.
  GridKind grid = GridKind::items;
  bool overlapping = false;  ///< A tensor that is written shares bytes with another argument.
  bool checked = false;      ///< Indices and stores are to be checked, where the driver can.
};

struct KernelLaunch;

/// A kernel that a driver has compiled. It is never destroyed, so queued work needs no reference.
class Program {
 public:
  virtual ~Program() = default;

  /// Throws ValueError if the device cannot run so large a grid. Makes no call to the vendor.
  virtual void require_fit(const KernelLaunch& /*launch*/) const {}
};

/// A tensor, or a number. An empty tensor is all zeros.
struct KernelArgument {
  /// A number's bytes are the first of `address.handle`. A half comes as a float32.
  Address address;
  std::size_t bytes = 0;  ///< 0 for a number.
};

/// One call of a kernel, checked against its signature.
struct KernelLaunch {
  KernelLaunch() noexcept {
  }  // NOLINT(modernize-use-equals-default): `{}` would zero the arguments.

  const Program* program = nullptr;
  std::int64_t count = 0;  ///< Of the items or groups. It is 0 only with a native grid.
  std::array<std::uint32_t, 3> grid{};
  std::array<std::uint32_t, 3> block{};
  SmallVector<KernelArgument, 8> arguments;
  /// For a `checked` program: the addresses in its tensors that are not committed.
  std::span<const ByteRange> gaps;
};

}  // namespace devhal::detail
