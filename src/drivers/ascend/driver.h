#pragma once

#include <memory>

#include "core/driver.h"

namespace devhal::detail::ascend {

/// Huawei's Ascend devices, through AscendCL and aclnn.
std::unique_ptr<Driver> make_driver();

}  // namespace devhal::detail::ascend
