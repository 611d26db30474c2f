#include "sharing/ipc/descriptor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail::ipc {
namespace {

struct flock one_byte(short type, std::size_t byte) {
  struct flock range{};
  range.l_type = type;
  range.l_start = static_cast<off_t>(byte);
  range.l_len = 1;
  return range;
}

}  // namespace

void Unpin::operator()(void* page) const noexcept { munmap(page, 1); }

Descriptor::Descriptor(int number) : number_(number) {
  if (number >= 0 && number <= STDERR_FILENO) {
    number_ = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(number);
    if (number_ < 0) errno = EMFILE;
  }
  if (number_ >= 0) identity_ = identify(number_);
}

Descriptor::~Descriptor() {
  if (*this) close(number_);
}

Descriptor::Identity Descriptor::identify(int number) {
  struct stat status{};
  return fstat(number, &status) == 0 ? Identity(status.st_dev, status.st_ino) : Identity();
}

int Descriptor::get() const {
  return number_ >= 0 && identify(number_) == identity_ ? number_ : -1;
}

int Descriptor::require() const {
  if (*this) return number_;
  throw DeviceError(concat("this process has closed descriptor ", number_, ", which shared memory ",
                           "needs; leave it open, or start the process with 'spawn'"));
}

Descriptor Descriptor::reopen() const {
  const std::string path = concat("/proc/self/fd/", require());
  // It may be descriptor 2 for an instant. What another thread prints then misses the ledger.
  Descriptor copy(open(path.c_str(), O_RDWR | O_APPEND | O_CLOEXEC));
  if (!copy) throw_system_error("open " + path);
  return copy;
}

bool Descriptor::try_lock(std::size_t byte) const {
  struct flock range = one_byte(F_WRLCK, byte);
  if (fcntl(require(), F_OFD_SETLK, &range) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) throw_system_error("lock its file");
  return false;
}

void Descriptor::unlock(std::size_t byte) const {
  struct flock range = one_byte(F_UNLCK, byte);
  fcntl(get(), F_OFD_SETLK, &range);
}

bool Descriptor::locked_by_another(std::size_t byte) const {
  struct flock range = one_byte(F_WRLCK, byte);
  return fcntl(number_, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK || !*this;
}

Pin Descriptor::pin() const {
  void* page = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, require(), 0);
  if (page == MAP_FAILED) throw_system_error("map its file");
  return Pin(page);
}

void* Descriptor::map(std::uint64_t offset, std::size_t bytes) const {
  // A mapping keeps its descriptor's locks, and a child inherits it.
  const Descriptor lockless = reopen();
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, lockless.get(),
                       static_cast<off_t>(offset));
  if (address == MAP_FAILED) throw_system_error("map " + format_bytes(bytes));
  return address;
}

bool Descriptor::commit(std::uint64_t offset, std::size_t bytes) const {
  constexpr std::size_t kStep = std::size_t{2} << 20;  // A signal undoes the whole of one call.
  if (!within_file_limit(offset + bytes)) return false;
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t step = std::min(kStep, bytes - done);
    if (fallocate(get(), 0, static_cast<off_t>(offset + done), static_cast<off_t>(step)) == 0) {
      done += step;
    } else if (errno != EINTR) {
      discard(offset, done);
      return false;
    }
  }
  return true;
}

void Descriptor::discard(std::uint64_t offset, std::uint64_t bytes) const noexcept {
  fallocate(get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(bytes));
}

bool within_file_limit(std::uint64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

void throw_system_error(std::string_view action) {
  const int error = errno;
  const std::string message =
      concat("shared memory cannot ", action, ": ", std::generic_category().message(error),
             error == EMFILE ? "; close some files, or raise ulimit -n" : "");
  if (error == ENOMEM) throw OutOfMemoryError(message);
  throw DeviceError(message);
}

}  // namespace devhal::detail::ipc
