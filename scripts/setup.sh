# shellcheck shell=bash
# Functions shared by scripts/run, scripts/test and scripts/bench: system packages, the choice of MPI, the launcher.
#
# MPICC names the MPI's compiler wrapper (default: mpicc). MPIRUN names its launcher, with any options
# (default: the one beside that wrapper).

# Bash 3 on macOS treats an empty array as unset.
((BASH_VERSINFO[0] >= 5)) || set +u

project_directory=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

exit_with_error() {
  echo "error: $*" >&2
  exit 2
}

has_command() {
  command -v "$1" >/dev/null
}

# Sets the array launcher_command. MPIRUN is a program, whose path may have spaces, or else a program and its options.
split_launcher_command() {
  launcher_command=("${MPIRUN:-mpirun}")
  has_command "${launcher_command[0]}" || read -ra launcher_command <<<"${launcher_command[0]}"
}

# Installs Debian packages with apt. Without apt, it prints the instructions in $1 and exits.
install_packages() {
  local instructions=$1 sudo_command=()
  shift
  (($# > 0)) || return 0
  has_command apt-get || exit_with_error "missing system packages (on Debian: $*). $instructions"
  if ((EUID != 0)); then
    has_command sudo || exit_with_error "missing system packages. As root, run: apt-get install $*"
    sudo_command=(sudo)
  fi
  echo "Installing with apt: $*" >&2
  "${sudo_command[@]}" apt-get update -qq >&2
  "${sudo_command[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# Installs what is missing. Each argument is COMMAND:PACKAGE[,PACKAGE...].
install_missing_commands() {
  local tool packages missing_packages=()
  for tool; do
    IFS=, read -ra packages <<<"${tool#*:}"
    has_command "${tool%%:*}" || missing_packages+=("${packages[@]}")
  done
  install_packages "Install them, and run this again." "${missing_packages[@]}"
}

# libclang is unusable without clang's own headers, which Debian packages apart from it.
has_libclang() {
  local directory
  [[ -n ${LIBCLANG_PATH:-} ]] && return
  for directory in /usr/lib/llvm*/lib /usr/lib/llvm/*/lib64 /usr/lib64 /usr/lib /usr/local/lib \
    /Library/Developer/CommandLineTools/usr/lib; do
    compgen -G "$directory/libclang.[sd]*" >/dev/null || continue
    compgen -G "$directory/clang/*/include/stddef.h" >/dev/null && return
    compgen -G "/usr/lib/clang/*/include/stddef.h" >/dev/null && return
  done
  return 1
}

install_build_tools() {
  local missing_packages=()
  PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  has_command cargo || exit_with_error "Rust is missing. Install it from https://rustup.rs, and run this again."
  has_command cc || missing_packages+=(gcc libc6-dev)
  has_libclang || missing_packages+=(libclang-dev)
  split_launcher_command
  if [[ -z ${MPICC:-} ]] && ! { has_command "${launcher_command[0]}" && mpicc -show >/dev/null 2>&1; }; then
    missing_packages+=(libopenmpi-dev openmpi-bin)
  fi
  install_packages "Install them with one of these, and run this again:
  Fedora:  sudo dnf install gcc clang-devel openmpi-devel && module load mpi/openmpi-\$(uname -m)
  Arch:    sudo pacman -S gcc clang openmpi
  macOS:   xcode-select --install; brew install open-mpi
  cluster: module load openmpi llvm, and set LIBCLANG_PATH to the directory of libclang.so" "${missing_packages[@]}"
}

# Exports what cargo needs to build for the MPI of wrapper $1 (default: MPICC),
# and what its launcher needs to start on this machine.
# shellcheck disable=SC2120
choose_mpi() {
  local wrapper_name=${1:-${MPICC:-mpicc}} wrapper flags name flag
  # The mpi crate would silently link another MPI if this one did not exist.
  wrapper=$(command -v "$wrapper_name") || exit_with_error "MPICC is $wrapper_name, but there is no such program"
  # conda's wrappers name a compiler that is seldom installed.
  export MPICC=$wrapper OMPI_CC=${OMPI_CC:-cc} MPICH_CC=${MPICH_CC:-cc}
  flags=$("$wrapper" -show) || exit_with_error "$wrapper -show failed: is it an MPI's compiler wrapper?"
  name=${wrapper##*/}
  export MPIRUN=${MPIRUN:-${wrapper%/*}/${name/mpicc/mpirun}}
  split_launcher_command
  has_command "${launcher_command[0]}" || exit_with_error "there is no launcher $MPIRUN: set MPIRUN to that of $wrapper"

  # cargo does not notice a change of MPI, so each MPI gets its own target directory.
  CARGO_TARGET_DIR=$project_directory/target/mpi-$(cksum <<<"$flags" | cut -d' ' -f1)
  export CARGO_TARGET_DIR
  # Without an rpath, a private MPI's program would load the system's library.
  for flag in $flags; do
    if [[ $flag == -L* && $flag != -L/usr/lib* ]]; then
      export RUSTFLAGS="${RUSTFLAGS:-} -C link-arg=-Wl,-rpath,${flag#-L}"
      export LD_RUN_PATH=${flag#-L}${LD_RUN_PATH:+:$LD_RUN_PATH}
    fi
  done

  # Open MPI 4 and 5 refuse more ranks than cores, and root. MPICH ignores these.
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
}

# Installs the page's linters and browser tests.
install_page_tools() {
  install_missing_commands node:nodejs npm:npm
  local web_directory=$project_directory/web
  [[ $web_directory/node_modules/.package-lock.json -nt $web_directory/package-lock.json ]] || (cd "$web_directory" && npm ci --no-audit --no-fund >&2)
}

# Installs a package of PyPI's, given as NAME==VERSION, for the Python in $python_tools.
install_python_tool() {
  python_tools=$project_directory/target/python/bin
  if [[ ! -x $python_tools/pip ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_packages "Install Python 3, and run this again." python3-venv
    python3 -m venv "${python_tools%/bin}"
  fi
  "$python_tools/pip" install --quiet --disable-pip-version-check "$1" >&2
}

# Exports MPI_PYTHON, a Python whose mpi4py uses the MPI of MPICC. The wheel loads the library in MPI4PY_LIBMPI.
choose_python() {
  install_python_tool mpi4py==4.1.2
  local probe=$python_tools/mpi-probe
  "$MPICC" -x c -o "$probe" - <<<'#include <mpi.h>
int main(void) { return MPI_Finalize(); }'
  MPI4PY_LIBMPI=$(ldd "$probe" | awk '$1 ~ /^libmpi(ch)?\.so/ { print $3 }')
  # The wheel needs MPICH's library under a name that Debian does not give it.
  if [[ $MPI4PY_LIBMPI == *libmpich* ]]; then
    mkdir -p "$CARGO_TARGET_DIR/alias"
    ln -sf "$MPI4PY_LIBMPI" "$CARGO_TARGET_DIR/alias/libmpi.so.12"
    export LD_LIBRARY_PATH=$CARGO_TARGET_DIR/alias${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  fi
  export MPI4PY_LIBMPI MPI_PYTHON=$python_tools/python
}

# Installs Chromium and Firefox, and their automation libraries.
install_browser() {
  has_command chromium-browser || install_missing_commands chromium:chromium
  has_command firefox || install_missing_commands firefox-esr:firefox-esr
  install_page_tools
}
