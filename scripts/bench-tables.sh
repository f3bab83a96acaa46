#!/usr/bin/env bash
# Runs benchmarks/tables.py on the package as it has just been built, with FBGEMM where that exists.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! scripts/setup.sh fbgemm; then
  echo "FBGEMM is left out, since it could not be installed" >&2
  exec .venv/bin/python benchmarks/tables.py
fi
package=build/fbgemm/package
rm -rf $package
mkdir $package
cp -r python/gridwarp $package
cp build/release/python/bindings/_core*.so $package/gridwarp
PYTHONPATH=$package build/fbgemm/bin/python benchmarks/tables.py
