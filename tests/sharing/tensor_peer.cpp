// Receives a tensor on standard input, doubles it, and sends a new one with its sum to the output.

#include <iostream>
#include <iterator>

#include "devhal/devhal.h"

int main() {  // NOLINT(bugprone-exception-escape)
  const std::string handle(std::istreambuf_iterator<char>(std::cin), {});
  const devhal::Tensor tensor = devhal::receive_tensor(handle);
  tensor.copy_(devhal::ops::add(tensor, tensor));
  std::cout << devhal::send_tensor(devhal::ops::sum(tensor).share_memory());
}
