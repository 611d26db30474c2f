#pragma once

#include <cstdint>

// What tests may ask of any stand-in. `standin.py` offers the same to Python. Returned text
// lasts until the thread's next call.

#pragma GCC visibility push(default)
extern "C" {

/// How often an entry point was called since the last reset.
std::int64_t standin_calls(const char* name);
/// Every count that is not 0, as lines of "name count" in the order of the names.
const char* standin_all_calls();
void standin_reset_calls();

/// After `skip` more calls of an entry point, the next `times` fail with `status`. The name of a
/// kind of queued work ("kernel", "copy") makes that work fault its device when it runs.
void standin_inject(const char* name, int status, int skip, int times);

/// Changes a setting. Each stand-in lists its own; all have SEED, DELAY_US and MEMORY_MIB.
void standin_set(const char* key, std::int64_t value);

/// Holds back whatever is queued on a native stream from now on, and returns the gate.
std::int64_t standin_close_gate(std::uintptr_t stream);
void standin_open_gate(std::int64_t gate);

/// How many objects of a kind ("stream", "event", "mapping", "pinned", ...) exist.
std::int64_t standin_live(const char* kind);

/// The misuse reported since the last call, one per line. What is claimed so fails nothing.
const char* standin_claim_misuse();
}
#pragma GCC visibility pop
