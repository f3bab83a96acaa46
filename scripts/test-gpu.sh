#!/usr/bin/env bash
# Builds for this machine's GPU alone, and tests and times it. It downloads nothing: it leaves out
# the CPU kernels, which are all that needs Highway, and the C++ tests, which need GoogleTest.
# Usage: scripts/test-gpu.sh [FOLDER], which gets the logs and benchmark.json.
set -uo pipefail
out=$(mkdir -p "${1:-$(dirname "$0")/../build/gpu}" && cd "$_" && pwd) || exit
cd "$(dirname "$0")/.."

python=${PYTHON3:-python3}
site=$PWD/build/gpu/site
CMAKE_BUILD_PARALLEL_LEVEL=$(getconf _NPROCESSORS_ONLN)
export CMAKE_BUILD_PARALLEL_LEVEL PYTHONUNBUFFERED=1 PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH}

device=$("$python" -c '
import torch
assert torch.cuda.is_available() or torch.backends.mps.is_available(), "PyTorch finds no GPU"
print("metal" if not torch.cuda.is_available() else "rocm" if torch.version.hip else "cuda")') || exit

wanted() { [[ $device == "$1" ]] && echo ON || echo OFF; }

"$python" -m pip install --quiet --no-index --no-build-isolation --no-deps --upgrade \
  --target "$site" -Cbuild-dir=build/gpu/build -Ccmake.define.GRIDWARP_{ISAS=none,CUDA="$(wanted cuda)"} \
  -Ccmake.define.GRIDWARP_{ROCM="$(wanted rocm)",CUDA_ARCHITECTURES="${ARCHITECTURES:-native}"} . || exit
"$python" -m gridwarp info || exit

failed=()
jobs=()

echo "Built in $SECONDS s"

# start NAME COMMAND...: runs it in the background, for at most `limit` seconds.
start() {
  "$python" -c "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], timeout=$limit))" \
    "${@:2}" >"$out/$1.log" 2>&1 &
  jobs+=("$1:$!")
}

finish() {
  for job in "${jobs[@]}"; do
    wait "${job#*:}" || failed+=("${job%:*}")
    echo "== ${job%:*}, by $SECONDS s"
    tail -n 20 "$out/${job%:*}.log"
  done
  jobs=()
}

# The benchmark needs the GPU to itself. The checks then share what is left of nine minutes.
limit=180
if [[ $device == metal ]]; then
  start benchmark "$python" benchmarks/run.py --device metal
else
  start benchmark "$python" benchmarks/gpu.py --out "$out"
fi
finish

limit=$((SECONDS < 360 ? 540 - SECONDS : 180))
start cases "$python" -m gridwarp check --device "$device" --full
start tests "$python" -m pytest -q -p no:cacheprovider -m real_gpu tests/python/devices
if [[ $device == cuda ]] && ! command -v compute-sanitizer >/dev/null; then
  failed+=("compute-sanitizer, which is not on PATH,")
elif [[ $device == cuda ]]; then
  for tool in memcheck racecheck synccheck; do
    start $tool compute-sanitizer --tool $tool --error-exitcode 1 \
      "$python" -c 'from gridwarp._places import require_sound; require_sound("cuda:0")'
  done
fi
finish

((${#failed[@]} == 0)) || { echo "FAILED: ${failed[*]}; the whole logs are in $out" >&2; exit 1; }
