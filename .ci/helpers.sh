# shellcheck shell=bash
# Runs the stages of .ci/run side by side, and makes what they share once, under a lock.
# A stage finds its own name in $stage, and a folder that lasts for the run in $work.

export DETOK_NO_SKIPS=1
export PIP_COMPILE=0 # most modules of torch and transformers are never imported
unset PYTHONDONTWRITEBYTECODE # or those that are would be compiled in every process
export OMP_NUM_THREADS=1 # a lane has one core

# locked NAME COMMAND...: one stage at a time.
locked() (
    exec 9>"$work/$1.lock"
    flock 9
    "${@:2}" 9>&-
)

# once NAME COMMAND...: the first stage to ask runs it, and the others wait for it.
once() { locked "$1" unless_done "$@" >&2; }
unless_done() {
    if [[ ! -e $work/$1.done ]]; then
        "${@:2}"
        touch "$work/$1.done"
    fi
}

apt_install() {
    once apt apt-get update -qq
    locked apt apt-get install -y -qq "$@" >/dev/null
}

# conda_env NAME PACKAGE...: installs programs from conda-forge in $work/NAME/bin.
conda_env() {
    once "$1" locked conda micromamba create -q -y -p "$work/$1" -c conda-forge "${@:2}"
}

# Prints the path of a Python such as 3.14 or 3.14t.
python_of() {
    local version=$1 package="python=$1"
    if "python$version" -c 'import ensurepip' 2>/dev/null; then
        command -v "python$version"
        return
    fi
    [[ $version == *t ]] && package="python-freethreading=${version%t}"
    conda_env "python$version" "$package"
    echo "$work/python$version/bin/python"
}

# Runs pip, build, twine or auditwheel.
tool() {
    once tools install_tools
    "$work/tools/bin/python" -m "$@"
}
install_tools() {
    python3 -m venv "$work/tools"
    "$work/tools/bin/python" -m pip install -q "pip>=25.1"
    "$work/tools/bin/python" -m pip install -q --group release
}

# Prints a fresh folder with the unpacked sdist, because two builds cannot share a build/.
sources() {
    local folder
    once sdist build_sdist
    folder=$(mktemp -d -p "$work")
    tar -xzf "$work"/sdist/*.tar.gz -C "$folder" --strip-components 1
    echo "$folder"
}
build_sdist() {
    mkdir -p "$work/checkout"
    git ls-files -z --cached --others --exclude-standard |
        tar -c --null --ignore-failed-read -T - | tar -x -C "$work/checkout"
    tool build -q --sdist --outdir "$work/sdist" "$work/checkout"
    tool twine check --strict "$work"/sdist/*
}

# wheel_for PYTHON: prints the path of the one wheel of that interpreter's ABI.
wheel_for() {
    local abi
    abi=$("$1" -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))')
    once "$abi" build_wheel "$1" "$work/$abi"
    echo "$work/$abi"/*.whl
}
build_wheel() {
    local folder
    folder=$(sources)
    echo "Compiling the wheel for ${2##*/}"
    tool pip --python "$1" wheel -q --no-deps -w "$2" "$folder"
    tool twine check --strict "$2"/*.whl
    tool auditwheel show "$2"/*.whl
}

# wheel_env FOLDER VERSION PIP_ARGUMENT...: a virtual environment with the wheel, and no pip.
wheel_env() {
    local python wheel
    python=$(python_of "$2")
    "$python" -m venv --without-pip "$1"
    wheel=$(wheel_for "$1/bin/python")
    tool pip --python "$1/bin/python" install -q "$wheel" "${@:3}"
}

# make, safe beside other stages. A dry run names the stamps (`touch .venv-x/has-y`) that the
# target lacks. Each is made under its environment's lock, and detok comes from the shared wheel.
make() {
    local stamps stamp package
    stamps=$(command make -n "$@" | sed -n 's/^touch \(\.venv[^ ]*\)$/\1/p')
    for stamp in $stamps; do
        case $stamp in
            .venv-sanitize/installed | .venv-fuzz/installed) package=$(sources) ;;
            */installed) package=$(wheel_for "${stamp%/*}/bin/python") ;;
            *) package=. ;;
        esac
        locked "${stamp%/*}" command make "$stamp" PACKAGE="$package"
    done
    command make "$@"
}

minutes() { printf '%d:%02d' $(($1 / 60)) $(($1 % 60)); }

# Runs $stage. Beside other stages its output is kept, and printed in one piece at its end.
run_stage() {
    local log=$work/$stage.log status verdict=passed
    echo "---- $stage starts"
    set +e # not `||`, under which a failing command would not end the stage
    (
        set -e
        ((DETOK_LANES == 1)) || exec >"$log" 2>&1
        "stage_$stage"
    )
    status=$?
    set -e
    ((status == 0)) || verdict=FAILED
    printf '%-16s %6s  %s\n' "$stage" "$(minutes $SECONDS)" $verdict >"$work/$stage.result"
    locked output print_stage "$log"
    ((status == 0))
}
print_stage() {
    if [[ -e $1 ]]; then printf '\n==== %s\n' "$stage" && cat "$1"; fi
    echo "---- $(<"$work/$stage.result")"
}

main() {
    local status=0
    if [[ ${1-} == --in ]]; then
        work=$2 stage=$3
        run_stage
        return
    fi
    (($#)) || set -- "${STAGES[@]}"
    for stage; do
        if [[ " ${STAGES[*]} " != *" $stage "* ]]; then
            echo "There is no stage '$stage'. The stages are: ${STAGES[*]}" >&2
            return 2
        fi
    done
    for stage in $(compgen -A function stage_); do
        if [[ " ${STAGES[*]} " != *" ${stage#stage_} "* ]]; then
            echo "$stage is missing from STAGES, so it would never run." >&2
            return 2
        fi
    done
    export DETOK_LANES=$(($# == 1 ? 1 : ${DETOK_LANES:-2}))
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    echo "Logs are in $work until the run ends."
    # xargs and not `&`, whose jobs ignore Ctrl-C and hand that on to the tests.
    printf '%s\n' "$@" | xargs -n 1 -P "$DETOK_LANES" bash .ci/run --in "$work" || status=1
    printf '\n==== %s in all\n' "$(minutes $SECONDS)"
    for stage; do cat "$work/$stage.result" || status=1; done
    return $status
}
