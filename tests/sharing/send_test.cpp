// Tensors sent to another program, through the public headers alone.

#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "devhal/devhal.h"

namespace devhal {
namespace {

/// Runs tensor_peer to its end with this input, and returns its output.
std::string ask_peer(const std::string& input) {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
  EXPECT_EQ(write(ends[0], input.data(), input.size()), std::ssize(input));
  shutdown(ends[0], SHUT_WR);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  std::string program = TENSOR_PEER;
  const std::array<char*, 2> arguments{program.data(), nullptr};
  pid_t peer = 0;
  int status = -1;
  if (posix_spawn(&peer, program.c_str(), &actions, nullptr, arguments.data(), environ) == 0) {
    waitpid(peer, &status, 0);
  }
  posix_spawn_file_actions_destroy(&actions);
  EXPECT_EQ(status, 0);
  std::array<char, 1024> output{};
  const ssize_t size = recv(ends[0], output.data(), output.size(), MSG_DONTWAIT);
  for (const int end : ends) close(end);
  return {output.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

TEST(Send, AnotherProgramWritesToASliceAndItsAnswerOutlivesIt) {
  const Tensor shared = Tensor(std::vector<float>{1, 2, 3, 4}, {4}).share_memory();
  const std::string handle = send_tensor(shared.slice(1, 3));
  const Tensor sum = receive_tensor(ask_peer(handle));
  EXPECT_EQ(sum.to_vector<float>(), std::vector<float>{10});
  EXPECT_EQ(shared.to_vector<float>(), (std::vector<float>{1, 4, 6, 4}));
  EXPECT_THROW(receive_tensor(handle), ValueError);
}

TEST(Send, RefusesATensorThatIsNotSharedAndAHandleThatIsMadeUp) {
  EXPECT_THROW((void)send_tensor(ones({2})), ValueError);
  EXPECT_THROW(receive_tensor(std::string(56, 'x')), ValueError);
}

}  // namespace
}  // namespace devhal
