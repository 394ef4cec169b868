#!/usr/bin/env bash
# Runs tests/fuzz/fuzz_NAME.c under libFuzzer, ASan and UBSan. Needs Debian's clang-22,
# libclang-rt-22-dev and libomp-22-dev, or their like; llvm-22 puts names in the reports.
#
#   tests/fuzz/fuzz.sh NAME [SECONDS] [CMAKE_OPTION]...
#
# Inputs accumulate in build-fuzz/NAME/, and one that fails is saved in build-fuzz/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
name=${1:?usage: fuzz.sh template|tokenizer [SECONDS] [CMAKE_OPTION]...}

cmake -S . -B build-fuzz -G Ninja -DCMAKE_C_COMPILER=clang-22 -DCMAKE_BUILD_TYPE=RelWithDebInfo \
    -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link -DVULKORA_SANITIZE=ON -DVULKORA_FUZZ=ON "${@:3}"
cmake --build build-fuzz --target "fuzz_$name"
mkdir -p "build-fuzz/$name"
split --lines=1 tests/fixtures/templates/cases.txt "build-fuzz/$name/seed-"
"build-fuzz/tests/fuzz/fuzz_$name" "build-fuzz/$name" -max_total_time="${2:-60}" -max_len=1024 \
    -timeout=300 -artifact_prefix=build-fuzz/
