# shellcheck shell=bash
# What the scripts of tools/, bench/ and .ci/ share. Sourcing it moves to the checkout's root.

[[ -z ${RANKRUN:-} ]] || RANKRUN=$(realpath -m "$RANKRUN")
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Debian's own, which sees the packages that tools/install-deps installs.
readonly PYTHON=/usr/bin/python3

step() { printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"; }

# configure FOLDER [CMAKE_OPTION...]: a new folder gets Ninja; an old one keeps its generator.
configure() {
    local folder=$1 generator=()
    shift
    [[ -e $folder/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake -S . -B "$folder" "${generator[@]}" --log-level=WARNING "$@"
}

# build FOLDER [CMAKE_OPTION...]
build() {
    configure "$@"
    cmake --build "$1" --parallel "$(nproc)"
}

run_unit_tests() {
    ctest --test-dir "$1" --parallel "$(nproc)" --output-on-failure --no-tests=error --timeout 300
}

# Runs Python with the privilege that the test cluster needs, where sudo can give it.
run_python_as_root() {
    local name become_root=() variables=(PYTHONDONTWRITEBYTECODE=1 "PYTHONPATH=$PWD/tests")
    # Compiling first keeps root's files out of a user's checkout.
    env "${variables[@]}" "$PYTHON" -m programs >/dev/null
    if ((EUID != 0)) && command -v sudo >/dev/null && sudo true; then become_root=(sudo); fi
    for name in CI CLUSTER_SLURM "${!RANKRUN@}"; do
        [[ ! -v $name ]] || variables+=("$name=${!name}")
    done
    "${become_root[@]}" env "${variables[@]}" "$PYTHON" "$@"
}
