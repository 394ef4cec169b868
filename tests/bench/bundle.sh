#!/usr/bin/env bash
# Packs a built vulkora, its libraries, the Vulkan loader and the GPU report into a folder that can
# be copied to another Linux machine. That machine's glibc must be at least as new as this one's.
#
#   tests/bench/bundle.sh [BUILD [FOLDER]]      by default, build and build/bundle
set -euo pipefail

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
build=${1:-$here/../../build}
bundle=${2:-$build/bundle}
limit_mib=40

fail() {
    echo "bundle: $*" >&2
    exit 1
}

system_library() { # NAME DEBIAN_PACKAGE
    /sbin/ldconfig -p | awk -v name="$1" '$1 == name && !seen++ { print $NF }' | grep . ||
        fail "$1 is missing; install $2"
}

# Leaves out glibc, since the GPU's driver must get the one that it came with.
copy_dependencies() { # FOLDER FILE...
    ldd "${@:2}" |
        awk '$2 == "=>" && $1 !~ /^lib(c|m|mvec|dl|rt|pthread|resolv)\.so/ { print $3 }' |
        sort -u | xargs -r cp --dereference -t "$1"
}

[[ -x $build/vulkora ]] || fail "$build/vulkora is missing; build it with ./run devices"
[[ ! -e $bundle || -f $bundle/bin/vulkora ]] || fail "$bundle is not a bundle; name a new folder"
loader=$(sed -n 's/^VULKORA_FALLBACK_LOADER:FILEPATH=//p' "$build/CMakeCache.txt")
[[ -f $loader ]] || loader=$(system_library libvulkan.so.1 libvulkan1)
# NVIDIA's driver loads these even without a display, and container images often lack them.
for_nvidia=()
for pair in libEGL.so.1:libegl1 libGL.so.1:libgl1 libXext.so.6:libxext6; do
    for_nvidia+=("$(system_library "${pair%:*}" "${pair#*:}")")
done

rm -rf "$bundle"
install -D "$build/vulkora" "$bundle/bin/vulkora"
install -D -t "$bundle/lib" "$loader"
install -D -t "$bundle/lib/nvidia" "${for_nvidia[@]}"
copy_dependencies "$bundle/lib" "$build/vulkora" "$loader"
copy_dependencies "$bundle/lib/nvidia" "${for_nvidia[@]}"
cp "$here"/{gpu_report,gpu_stages,train_peft}.py "$bundle"
cat >"$bundle/vulkora" <<'END'
#!/bin/sh
here=$(dirname "$(realpath "$0")")
LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$here/bin/vulkora" "$@"
END
chmod +x "$bundle/vulkora"

size=$(du -sm --apparent-size "$bundle" | cut -f 1)
((size < limit_mib)) || fail "$bundle takes $size MiB, over the limit of $limit_mib"
echo "$bundle: $size MiB. Copy it to the GPU machine, and run gpu_report.py in it."
