# Sourced by the other scripts. It moves to the project's root, and installs what they need.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

LIBRARIES=(libfuse3-dev libflatbuffers-dev libcli11-dev libfmt-dev libisal-dev liblmdb-dev libsimdjson-dev libspdlog-dev
  libssl-dev libxxhash-dev libcurl4-openssl-dev libeigen3-dev libpcre2-dev libpugixml-dev libzstd-dev nlohmann-json3-dev
  libsnappy-dev zlib1g-dev)
TEST_LIBRARIES=(libgtest-dev libgmock-dev librapidcheck-dev)

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Builds share what they have compiled, wherever their clone is.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=true

# Installs those of the named Debian packages that are missing.
need_packages() {
  local package missing=()
  for package; do
    dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null | grep -q '^installed' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  local in_turn=(flock /var/lib/apt) # Scripts may run side by side, and apt does not wait for itself.
  [[ -n ${TENSORMOUNT_APT_IS_FRESH-} ]] || as_root "${in_turn[@]}" apt-get update -qq
  export TENSORMOUNT_APT_IS_FRESH=1
  as_root "${in_turn[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# configure FOLDER [MESON OPTION...]: a new FOLDER has no tests, and needs none of their packages, without -Dtests=true.
configure() {
  local folder=$1 extras=()
  shift
  if [[ " $* " == *" -Dtests=true "* ]]; then extras=("${TEST_LIBRARIES[@]}"); fi
  if [[ $(uname -m) == x86_64 ]]; then extras+=(libipsec-mb-dev); fi
  need_packages ccache g++ meson ninja-build pkg-config fuse3 flatbuffers-compiler "${LIBRARIES[@]}" "${extras[@]}"
  if [[ ! -e $folder/build.ninja ]]; then
    meson setup "$folder" -Dtests=false "$@" >/dev/null || { cat "$folder/meson-logs/meson-log.txt" && return 1; }
  elif (($#)); then
    meson configure "$folder" "$@" >/dev/null
  fi
}

# build FOLDER [MESON OPTION...]: configures FOLDER and builds the program there.
build() {
  configure "$@"
  ninja -C "$1"
}

# For development, each file is compiled on its own: an edit then recompiles little, and a missing include shows. Set
# TENSORMOUNT_UNITY=on for the unity build that packages have, which takes a third of the time from nothing.
export UNITY=-Dunity=${TENSORMOUNT_UNITY:-off}

# build_for_tests FOLDER [MESON OPTION...]: the same with the unit tests, in one run so that no core waits.
build_for_tests() {
  configure "$@" -Dtests=true
  need_packages e2fsprogs fio git nginx-light openssl procps squashfs-tools squashfuse strace stress-ng systemd time
  ninja -C "$1" all tests/unit_tests
}

# build_sanitized address|thread|fuzz: builds in build-KIND. The last is the first with counters to guide libFuzzer.
build_sanitized() {
  local flags=(-g1 -fno-omit-frame-pointer) sanitizers=thread compiler=g++
  if [[ $1 != thread ]]; then
    need_packages clang libclang-rt-dev llvm
    flags+=(-fno-sanitize-recover=all -Wno-pass-failed) sanitizers=address,undefined compiler=clang++
  fi
  if [[ $1 == fuzz ]]; then flags+=(-fsanitize=fuzzer-no-link); fi
  CXX="ccache $compiler" build_for_tests "build-$1" -Doptimization=1 -Db_sanitize=$sanitizers \
    -Db_lundef=false -Dcpp_args="${flags[*]}"
}

# conda_environment FOLDER PACKAGE...
conda_environment() {
  command -v micromamba >/dev/null || { echo "This needs micromamba: see mamba.readthedocs.io" >&2 && return 1; }
  micromamba create -q -y -c conda-forge -p "$@"
}

# Puts a Python with tests/requirements.txt first on the PATH.
use_test_python() {
  need_packages python3 python3-venv
  if ! cmp -s tests/requirements.txt build/venv/requirements.txt; then
    /usr/bin/python3 -m venv build/venv
    build/venv/bin/pip install -q -r tests/requirements.txt
    cp tests/requirements.txt build/venv/
  fi
  PATH=$PWD/build/venv/bin:$PATH
}

# TensorFlow needs other versions than PyTorch does, so the tests run it as a program.
install_frameworks() {
  local wanted=tests/interop/frameworks/requirements.txt
  need_packages python3 python3-venv
  if ! cmp -s $wanted build/frameworks/requirements.txt; then
    /usr/bin/python3 -m venv build/frameworks
    build/frameworks/bin/pip install -q --no-compile -r $wanted
    cp $wanted build/frameworks/
  fi
}

# The tests' Python with the other libraries too. PyTorch, llama.cpp and SeaweedFS come from conda-forge.
use_interop_python() {
  local environment=$PWD/build/interop wanted
  wanted=$(cat tests/requirements.txt tests/interop/requirements*.txt)
  if [[ $wanted != "$(cat "$environment/requirements.txt" 2>/dev/null)" ]]; then
    [[ -x $environment/bin/weed ]] ||
      conda_environment "$environment" python=3.12 pip pytorch-cpu seaweedfs 'llama.cpp=*=cpu*'
    "$environment/bin/pip" install -q --root-user-action=ignore -r tests/requirements.txt -r tests/interop/requirements.txt
    "$environment/bin/pip" install -q --root-user-action=ignore --no-deps --no-build-isolation \
      -r tests/interop/requirements-alone.txt
    rm -rf "$environment/apart"
    "$environment/bin/pip" install -q --root-user-action=ignore --no-deps --no-build-isolation \
      --target "$environment/apart" -r tests/interop/requirements-apart.txt
    echo "$wanted" >"$environment/requirements.txt"
  fi
  install_frameworks
  PATH=$environment/bin:$PATH
}
