"""A stream's thread that enters Python just as the interpreter shuts down."""

import pytest

from support import build_c_library, finish, start_python

pytestmark = pytest.mark.host

# Holds another thread where Python allocates its state, as the scheduler might. The gate opens when
# the process ends or, since a sound shutdown waits for that thread, a second after exit's grace.
GATE = """
#define _GNU_SOURCE
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static sem_t reached, opened;
static void hold(void) {
  static int held;
  if (gettid() == getpid() || held++) return;
  sem_post(&reached);
  struct timespec end;
  clock_gettime(CLOCK_REALTIME, &end);
  end.tv_sec += 3;
  sem_timedwait(&opened, &end);
}
static void* allocate(void* c, size_t n) { return hold(), malloc(n ? n : 1); }
static void* zeroed(void* c, size_t k, size_t n) { return hold(), calloc(k ? k : 1, n ? n : 1); }
static void* resize(void* c, void* p, size_t n) { return realloc(p, n ? n : 1); }
static void release(void* c, void* p) { free(p); }
void* allocator[] = {NULL, allocate, zeroed, resize, release};

void wait_until_reached(void) { sem_wait(&reached); }
__attribute__((constructor)) static void begin(void) {
  sem_init(&reached, 0, 0);
  sem_init(&opened, 0, 0);
}
__attribute__((destructor)) static void end(void) {
  sem_post(&opened);
  usleep(200000);  // Time for the thread to crash.
}
"""


def test_the_interpreter_outlasts_a_thread_that_is_entering_it(tmp_path):
    library = build_c_library(GATE, tmp_path / "gate.so")
    code = f"""
        import ctypes
        gate = ctypes.CDLL({str(library)!r})
        ctypes.pythonapi.PyMem_SetAllocator(0, gate.allocator)
        devhal.Stream().launch(int)
        gate.wait_until_reached()
        raise KeyError
        """
    result = finish(start_python(code))
    assert result.returncode == 1, result.stderr
    assert "KeyError" in result.stderr
