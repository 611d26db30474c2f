#include "drivers/cpu/wide_loops.h"

#define DEVHAL_SIMD emulated
#define DEVHAL_VECTOR_BYTES 64
#define DEVHAL_VECTOR_REGISTERS 32
#include "drivers/cpu/simd/product.h"

namespace devhal::test {

const detail::cpu::Loops& emulated_wide_loops() {
  using detail::cpu::Loops;
  static const Loops loops = [] {
    Loops result = *detail::cpu::supported_loops().front();
    result.name = "emulated wide";
    result.products[Loops::index(DType::float32)] = detail::cpu::emulated::product_loops<float>();
    return result;
  }();
  return loops;
}

}  // namespace devhal::test
