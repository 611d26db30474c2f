#!/bin/sh
# Usage: check_instructions.sh OBJDUMP LIBRARY
# The wide loops use wide instructions, and no other function does.

"$1" --disassemble --demangle --no-show-raw-insn "$2" | awk '
  function fail(text) { print text; failed = 1 }
  function expect(loop, instruction) { wanted[loop] = instruction }

  BEGIN {
    expect("avx2::map_loop<.*Op[)]5, float", "vaddps.*%ymm")
    expect("avx2::map_loop<.*Op[)]3, double", "vfmadd.*pd.*%ymm")
    expect("avx2::map_loop<.*Op[)]7, unsigned int", "vpmulld.*%ymm")
    expect("avx2::resize_floats<", "vcvtps2ph.*%ymm")
    expect("avx2::convert_all<int, float", "vcvttps2dq.*%ymm")
    expect("avx2::sum_loop<float", "vaddps.*%ymm")
    expect("avx2::sum_loop<int", "vpaddq.*%ymm")
    expect("avx2::strip<float, 6", "vfmadd.*ps.*%ymm")
    expect("avx512::strip<float, 6", "vfmadd.*ps.*%zmm")
  }
  /^[0-9a-f]+ <.*>:$/ {
    name = $0
    due = ""
    for (loop in wanted) if (name ~ loop) due = loop
    next
  }
  $2 ~ /^v/ {
    if (due != "" && $0 ~ wanted[due]) found[due] = 1
    home = /%zmm|%k[0-7]/ ? "cpu::avx512::" : "cpu::avx"
    if (!index(name, home) && !told[name]++) fail("wide instruction in " name "\n" $0)
  }
  END {
    for (loop in wanted) if (!(loop in found)) fail("no " wanted[loop] " in " loop)
    exit failed
  }'
