#!/usr/bin/env bash
# Cross-builds the tests of the CPU's arithmetic for 64-bit Arm, and runs them under QEMU, on a
# processor with NEON's dot products and on one without. Needs apt, and Debian's clang-22, lld-22,
# libomp-22-dev and qemu-user; `./run test --full` installs those and runs this.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
tools=$root/.tools/arm
build=$root/build-arm

packages=(libc6-dev libomp-22-dev libcmocka-dev libcsv-dev libcurl4-openssl-dev libjansson-dev
    libpcre2-dev libssl-dev libutf8proc-dev libyaml-dev libvulkan-dev libvulkan-volk-dev)
tests=(test_kernels test_cpu_backend test_infer test_base test_blocks test_gguf test_tokenizer)

# apt with lists and a cache of its own, as if on an empty arm64 machine. The system is untouched.
arm_apt=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status=/dev/null
    -o "Dir::State::lists=$tools/apt/lists" -o "Dir::Cache=$tools/apt")

unpack_libraries() {
    [[ $(cat "$tools/.installed" 2>/dev/null) != "${packages[*]}" ]] || return 0
    echo "unpacking Debian's arm64 libraries into $tools"
    local gcc_runtime package link sysroot=$tools/root
    rm -rf "$tools"
    mkdir -p "$tools"/apt/{lists,archives}/partial "$sysroot/usr/lib"
    ln -s usr/lib "$sysroot/lib"
    apt-get "${arm_apt[@]}" update -qq || true # some sources have nothing for arm64
    gcc_runtime=$(apt-cache "${arm_apt[@]}" search --names-only '^libgcc-[0-9]+-dev$' |
        cut -d ' ' -f 1 | sort --version-sort | tail -n 1)
    apt-get "${arm_apt[@]}" install -qq --download-only --no-install-recommends \
        "$gcc_runtime" "${packages[@]}"
    for package in "$tools"/apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$sysroot"
    done
    find "$sysroot" -lname '/*' | while read -r link; do
        ln -sfnr "$sysroot$(readlink "$link")" "$link"
    done
    rm -rf "$tools/apt"
    echo "${packages[*]}" >"$tools/.installed"
}

run_on() { # PROCESSOR TEST...
    local IFS='|'
    echo "on an emulated $1:"
    QEMU_CPU=$1 ctest --test-dir "$build" --output-on-failure --no-tests=error \
        --parallel "$(nproc)" --tests-regex "^(${*:2})\$"
}

unpack_libraries
cmake -S "$root" -B "$build" -G Ninja --toolchain "$root/tests/arm/toolchain.cmake" \
    "-DCMAKE_PROGRAM_PATH=$root/.tools/vulkan/bin" "-DVULKORA_WERROR=${VULKORA_WERROR:-OFF}" \
    --log-level=ERROR >/dev/null
cmake --build "$build" --target "${tests[@]}" -- --quiet
unset VULKORA_FULL VULKORA_INSTRUCTION_SET
# Naming the set makes it an error, not a skip, if it goes undetected.
VULKORA_INSTRUCTION_SET=neon VULKORA_TESTS_MATCHING='*(neon)' \
    run_on neoverse-n1 test_kernels test_cpu_backend
run_on cortex-a53 "${tests[@]}"
