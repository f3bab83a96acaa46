#!/usr/bin/env bash
# Runs one step of `make check`, which sets up the tools first. FULL=1 runs every case.
set -euo pipefail
cd "$(dirname "$0")/.."

jobs=$(getconf _NPROCESSORS_ONLN)
[[ ${FULL:-0} == 1 ]] || export GRIDWARP_PAIRWISE=1

sources() { git ls-files --cached --others --exclude-standard "$@"; }

# configure NAME [CMAKE ARGUMENT]...
configure() { cmake -S . -B "build/$1" -G Ninja --log-level=WARNING -DGRIDWARP_WERROR=ON "${@:2}"; }

build_and_test() {
  configure "$@"
  cmake --build "build/$1"
  ctest --test-dir "build/$1" --output-on-failure --no-tests=error --parallel "$jobs"
}

sanitize() {
  build_and_test "$1" -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="-O1 -g1 $2" "${@:3}"
}

case $1 in
  reformat)
    sources '*.h' '*.cpp' | xargs clang-format -i
    ruff format
    ;;
  format)
    sources '*.h' '*.cpp' | xargs clang-format --dry-run --Werror
    ruff format --check
    ;;
  lint) ruff check ;;
  types) mypy ;;
  ecosystem) python -m pytest tests/ecosystem ;;
  tidy)
    # One build of the kernels stands for all.
    configure tidy -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
      -DGRIDWARP_BUILD_PYTHON=ON -DPython_EXECUTABLE="$PWD/.venv/bin/python" -DGRIDWARP_ISAS=avx2
    sources '*.cpp' | xargs -n 1 -P "$jobs" clang-tidy-19 -p build/tidy --quiet 2>&1 |
      sed '/warnings\? generated/d'
    ;;
  asan)
    sanitize asan "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all \
      -D_GLIBCXX_ASSERTIONS"
    ;;
  tsan)
    # The threading is the same for every instruction set. ThreadSanitizer cannot follow OpenMP.
    sanitize tsan -fsanitize=thread -DGRIDWARP_OPENMP=OFF -DGRIDWARP_ISAS=portable
    ;;
  arm)
    # Highway's headers alone, apart from those of this machine's C library.
    highway=$(find ${CMAKE_PREFIX_PATH//:/ } /usr/include -maxdepth 2 -name hwy -print -quit \
      2>/dev/null || true)
    mkdir -p build/arm/highway
    ln -sfn "$highway" build/arm/highway/hwy
    # At -O3, GCC mistakes the copy of an empty std::optional for an uninitialised read.
    build_and_test arm --toolchain cmake/aarch64-qemu.cmake -DGRIDWARP_ISAS=neon \
      -DCMAKE_CXX_FLAGS=-Wno-maybe-uninitialized \
      -DGRIDWARP_HIGHWAY_DIR="$PWD/build/arm/highway" \
      -DGRIDWARP_GTEST_SOURCE_DIR=/usr/src/googletest
    ;;
  old-x86)
    # No instruction that a processor lacks may be reached before or outside the dispatch.
    for processor in qemu64 Nehalem Haswell; do
      qemu-x86_64 -cpu $processor build/release/tests/cpp/gridwarp_tests --gtest_brief=1 \
        --gtest_filter='Properties.*:Arguments.*:Bags.*' 2>&1 | sed '/TCG doesn.t support/d'
    done
    ;;
  package)
    # A shared library from Clang, installed and then used by a project of its own.
    configure package -DCMAKE_CXX_COMPILER=clang++-19 -DBUILD_SHARED_LIBS=ON -DGRIDWARP_ISAS="avx2;portable" \
      -DGRIDWARP_BUILD_TESTS=OFF -DCMAKE_INSTALL_PREFIX="$PWD/build/package/prefix"
    cmake --build build/package --target install
    cmake -S examples/cpp -B build/package/user -G Ninja --log-level=WARNING \
      -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_PREFIX_PATH="$PWD/build/package/prefix"
    cmake --build build/package/user
    ctest --test-dir build/package/user --output-on-failure --no-tests=error
    ;;
  *)
    echo "unknown check: $1" >&2
    exit 2
    ;;
esac
