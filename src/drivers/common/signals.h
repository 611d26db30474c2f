#pragma once

#include <list>
#include <string>

namespace devhal::detail {

/// Spans a call in which a vendor's library may install signal handlers, and then puts the
/// program's back. LLVM's, for one, would swallow every SIGUSR1 and the first SIGQUIT, and come
/// between Julia and the faults that it relies on.
///
/// Only handlers whose code lies in a vendor's library are taken out, so one that another thread of
/// the program installs meanwhile stays, unless the vendor then overwrites it. One that stays gets
/// back its flags. A library is a vendor's if a guard saw it being loaded. Guards may nest, and
/// overlap on any threads; none waits for another. Each costs some 130 system calls, so keep them
/// off paths that run often.
class SignalGuard {
 public:
  /// For loading and starting a vendor's library. Whatever is loaded meanwhile is the vendor's.
  ///
  /// The vendor keeps its handler of the signal `needed`, if the program has none.
  explicit SignalGuard(int needed = 0) : SignalGuard(nullptr, needed) {}

  /// For later calls, during which the program may well load libraries of its own. `code` is any
  /// address in the vendor's library, which counts as such whoever loaded it. Of the libraries that
  /// are loaded meanwhile, only those under that one's folder count.
  explicit SignalGuard(const void* code, int needed = 0);

  ~SignalGuard();
  SignalGuard(const SignalGuard&) = delete;
  SignalGuard& operator=(const SignalGuard&) = delete;

  struct Scope {
    std::string folder;  ///< Empty for every folder.
    int needed;
  };

 private:
  std::list<Scope>::iterator scope_;
};

}  // namespace devhal::detail
