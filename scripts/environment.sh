# shellcheck shell=bash
# Sourced by the other scripts: where things live, and how to install what is missing.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${KERNELFUSE_BUILD_DIR:-$root/build}
cache=${KERNELFUSE_DEV_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/kernelfuse-dev}
venv=$cache/venv
export root build cache venv

fail() {
  echo "error: $*" >&2
  exit 1
}

install_system_packages() {
  command -v dpkg-query >/dev/null ||
    fail "only Debian and its derivatives are set up automatically; install $* and run CMake directly"
  local package missing=() sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed" ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "could not install ${missing[*]}; if LLVM 22 is the missing part, add apt.llvm.org"
}

# Installs a requirements file into the virtual environment, unless it is there already.
install_python_packages() {
  local stamp
  stamp=$venv/installed-$(basename "$1")
  cmp -s "$1" "$stamp" && return 0
  [[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
  echo "Installing the Python packages of ${1#"$root"/}" >&2
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$1" >&2
  cp "$1" "$stamp"
}

# Unpacks the wheel $2 into the folder $3 with the Python $1, and puts it on Python's path.
use_wheel() {
  "$1" -m pip install --quiet --disable-pip-version-check --root-user-action ignore --no-index \
    --no-deps --target "$3" "$2" >&2
  export PYTHONPATH=$3${PYTHONPATH:+:$PYTHONPATH}
}

# Runs a GoogleTest command, which writes the report $1. A crash, a timeout or a sanitizer's finding
# is in no test's record, so it gets a report of its own.
run_gtest() {
  local code=0
  "${@:2}" --gtest_brief=1 --gtest_output="xml:$1" || code=$?
  ((code == 0)) && return 0
  echo "error: ${*:2} exited with status $code" >&2
  grep -qs '<failure' "$1" || echo '<testcase><failure/></testcase>' >"${1%.xml}-exit.xml"
  return 1
}

# Prints the root of a CUDA toolkit, after fetching NVIDIA's wheels if the machine has none.
cuda_root() {
  local candidate
  for candidate in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda; do
    if [[ -f $candidate/include/cuda.h && -f $candidate/include/nvJitLink.h &&
      -f $candidate/nvvm/libdevice/libdevice.10.bc ]]; then
      echo "$candidate"
      return 0
    fi
  done
  install_python_packages "$root/scripts/requirements-cuda.txt" || return
  echo "$venv"/lib/python3*/site-packages/nvidia/cu13
}

# Configures the build folder $1 with any further CMake arguments, and builds it, or only
# the $targets.
build_in() {
  local folder=$1 cuda names
  shift
  install_system_packages ca-certificates ccache clang-22 cmake flatbuffers-compiler g++ \
    libboost-context-dev libdlpack-dev libflatbuffers-dev libgmock-dev libmlir-22-dev libsleef3 \
    libzstd-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools ninja-build pkgconf \
    python3-venv xz-utils zlib1g-dev
  PATH=$(llvm-config-22 --bindir):$PATH
  if [[ ! -f $folder/build.ninja ]]; then
    cuda=$(cuda_root)
    cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING \
      -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
      -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_COMPILE_WARNING_AS_ERROR=ON \
      -DMLIR_DIR="$(llvm-config-22 --libdir)/cmake/mlir" -DKERNELFUSE_CUDA_ROOT="$cuda" "$@" >&2
  fi
  read -ra names <<<"${targets:-all}"
  CCACHE_BASEDIR=$root CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime \
    cmake --build "$folder" -j "$(nproc)" --target "${names[@]}" >&2
}
