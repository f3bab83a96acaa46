// Lets Debian's HIP 5.2 headers compile against ROCm 6's device libraries, which no longer have
// this function. That is how `make check` reaches gfx942. It is a check, and not a build to ship.
#pragma once

extern "C" inline __attribute__((device)) void __atomic_work_item_fence(unsigned, int, int) {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}
