#!/usr/bin/env bash
# Installs the last commit in each way that a user can, outside the checkout, and runs an example.
# Usage: scripts/release.sh [wheel|sdist|git|find-package|fetch-content]...
# Each is a whole build. CMAKE_ARGS is passed on to all of them. The wheel and sdist stay in dist/.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
read -ra cmake_arguments <<<"${CMAKE_ARGS:-}"
git clone --quiet . "$work/source"
awk '/^```$/ && inside { exit } inside; /^```python/ { inside = 1 }' README.md >"$work/readme.py"
cd "$work"

new_environment() { "${PYTHON3:-python3}" -m venv --clear environment; }

install_and_run() {
  new_environment
  environment/bin/pip install --quiet "$1"
  diff <(environment/bin/python readme.py) <(sed -n 's/^print(.*)  # //p' readme.py)
  environment/bin/gridwarp info
}

# package --wheel|--sdist
package() {
  new_environment
  environment/bin/pip install --quiet build
  environment/bin/python -m build --quiet "$1" --outdir made source
  mkdir -p "$checkout/dist"
  cp made/* "$checkout/dist"
}

build_examples() {
  cmake -S source/examples/cpp -B "$1" --log-level=WARNING -DCMAKE_BUILD_TYPE=Release "${@:2}"
  cmake --build "$1" --parallel "$(getconf _NPROCESSORS_ONLN)"
  ctest --test-dir "$1" --output-on-failure --no-tests=error
}

(($#)) || set -- wheel sdist git find-package fetch-content
for way in "$@"; do
  echo "== $way"
  case $way in
    wheel)
      package --wheel
      install_and_run made/*.whl
      if ldd environment/lib/*/site-packages/gridwarp/_core*.so | grep -E 'hwy|cuda|vulkan'; then
        echo "The wheel needs those libraries to load." >&2
        exit 1
      fi
      ;;
    sdist)
      package --sdist
      install_and_run made/*.tar.gz
      ;;
    git) install_and_run "git+file://$work/source" ;;
    find-package)
      cmake -S source -B library -DGRIDWARP_BUILD_TESTS=OFF "${cmake_arguments[@]}"
      cmake --build library --parallel "$(getconf _NPROCESSORS_ONLN)"
      cmake --install library --prefix "$work/prefix"
      build_examples found -DCMAKE_PREFIX_PATH="$work/prefix"
      ;;
    fetch-content) build_examples fetched -DGRIDWARP_REPOSITORY="file://$work/source" "${cmake_arguments[@]}" ;;
    *)
      echo "unknown way to install: $way" >&2
      exit 2
      ;;
  esac
done
