#!/usr/bin/env bash
# Cross-compiles fastppr for 64-bit Arm and runs the kernels' tests under qemu. Arguments go to
# pytest. It needs Debian's g++-aarch64-linux-gnu and qemu-user. Arm's Python and torch are
# downloaded once, into build/arm; nothing is installed on the system.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
arm=$PWD/build/arm

if [ ! -e "$arm/ready" ]; then
  mkdir -p "$arm"/{lists,cache/archives}/partial "$arm/root"
  : >"$arm/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1)
  apt+=(-o "Dir::State::Lists=$arm/lists" -o "Dir::State::status=$arm/status" -o "Dir::Cache=$arm/cache")
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends python3 libpython3-dev libgomp1 libstdc++6
  for package in "$arm"/cache/archives/*.deb; do dpkg -x "$package" "$arm/root"; done
  pip=("$python" -m pip install --quiet --target "$arm/packages" --only-binary :all:)
  pip+=(--python-version "$(readlink "$arm/root/usr/bin/python3" | tr -cd 0-9.)")
  pip+=(--platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64)
  # pip would pick torch's dependencies for the host, and this Arm wheel needs no CUDA libraries.
  "${pip[@]}" --no-deps torch==2.9.1
  "${pip[@]}" filelock fsspec jinja2 networkx sympy typing-extensions numpy scipy psutil pytest hypothesis
  touch "$arm/ready"
fi

# A copy of the sources, so that this build replaces nothing of the host's.
mkdir -p "$arm/source"
cp -rp csrc fastppr tests setup.py pyproject.toml README.md LICENSE "$arm/source"
cd "$arm/source"
rm -f fastppr/*.so
headers="-isystem $(echo "$arm"/root/usr/include/python3.*) -idirafter $arm/root/usr/include"
FASTPPR_CUDA=0 CXX="aarch64-linux-gnu-g++ $headers" "$python" setup.py --quiet build_ext --inplace
mv fastppr/_C*.so fastppr/_C.so

PYTHONPATH=$PWD:$arm/packages qemu-aarch64 -L "$arm/root" -cpu neoverse-n1 "$arm/root/usr/bin/python3" \
  -m pytest -q tests/core/test_{kernels,dropout,halves}.py "$@"
