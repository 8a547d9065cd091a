#!/bin/sh
# Builds the C library: one object that exports hushsum_* alone.
#
#   archive.sh OUTPUT RUST_TARGET OBJCOPY AR CC [CFLAGS...]
#
# RUST_TARGET may be `host`, or `auto` for the one that fits the C flags. HUSHSUM_CARGO_FLAGS goes to cargo and
# HUSHSUM_RUSTFLAGS to rustc, and CARGO_TARGET_DIR is honoured. With HUSHSUM_FIXED_SCALES=1 the library is
# smaller, and serves only tasks that were made with `--fixed-scales` or a norm bound.
set -eu
[ $# -ge 5 ] || { echo "usage: $0 OUTPUT RUST_TARGET OBJCOPY AR CC [CFLAGS...]" >&2; exit 2; }
output=$1 target=$2 objcopy=$3 ar=$4
shift 4
fits=
root=$(cd "$(dirname "$0")/.." && pwd)
build=${CARGO_TARGET_DIR:-$root/target}
fail() {
  echo "hushsum: $1" >&2
  exit 1
}
command -v cargo >/dev/null || fail "building the library needs Rust, and cargo is not on the PATH"

# Code for another CPU often links, and then faults. So the compiler is asked what it builds for.
macros=$("$@" -dM -E -x c /dev/null 2>/dev/null || "$1" -dM -E -x c /dev/null)
has() { printf '%s\n' "$macros" | grep -Eq "^#define $1( |\$)"; }
float=
! has __ARM_PCS_VFP || float=hf
if has __unix__; then
  fits=host
elif has '__ARM_ARCH_PROFILE 77' && has __ARM_FEATURE_DSP; then
  # A Cortex-M33 or M55 has all of the M4's instructions.
  fits=thumbv7em-none-eabi$float
elif has '__ARM_ARCH_PROFILE 77'; then
  # A Cortex-M3 or M23 has all of the M0's. That code avoids the M3's long multiplication, whose time varies.
  [ -z "$float" ] || fail "the library needs the DSP extension with -mfloat-abi=hard; use softfp"
  fits=thumbv6m-none-eabi
elif has '__riscv_xlen 32'; then
  { has __riscv_mul && has __riscv_compressed; } || fail "the library needs RISC-V's M and C extensions"
  { has __riscv_float_abi_soft && ! has __riscv_abi_rve; } || fail "the library needs -mabi=ilp32"
  fits=riscv32imc-unknown-none-elf
fi
! has '__BYTE_ORDER__ __ORDER_BIG_ENDIAN__' || fail "the library needs a little-endian CPU"

if [ "$target" = auto ]; then
  target=${fits:-}
  [ -n "$target" ] || fail "the C flags name no CPU that it knows; give -mcpu or -march for all files, or set HUSHSUM_TARGET"
  [ "$target" != host ] || [ "$("$1" -dumpmachine | cut -d- -f1)" = "$(rustc --print host-tuple | cut -d- -f1)" ] ||
    fail "the compiler $1 builds for another machine; set HUSHSUM_TARGET to Rust's name for that"
else
  case $target in
    thumb*) has __arm__ ;;
    riscv*) has __riscv ;;
    *) has __unix__ ;;
  esac || fail "the compiler $1 does not build for HUSHSUM_TARGET=$target; leave that unset"
  case $target:$fits in
    *: | *:host | "$fits:$fits" | riscv32*:riscv32*) ;;
    thumbv6m-none-eabi:thumbv7em-none-eabi) ;;
    # Rust's own targets for the other CPUs work too, but are not tested.
    thumbv7m-none-eabi:*eabi) has __ARM_FEATURE_CLZ && ! has __ARM_ARCH_8M_BASE__ ;;
    thumbv8m.base-none-eabi:*eabi) has '__ARM_ARCH 8' ;;
    "thumbv8m.main-none-eabi$float":*) has __ARM_ARCH_8M_MAIN__ ;;
    *) false ;;
  esac || fail "the C flags need HUSHSUM_TARGET=$fits, and not $target; leave that unset"
fi
[ "$target" != host ] || target=$(rustc --print host-tuple)
[ -z "${HUSHSUM_PRINT_TARGET:-}" ] || { echo "$target" && exit; }

[ -n "${HUSHSUM_CARGO_FLAGS:-}" ] || [ -d "$(rustc --print target-libdir --target "$target")" ] ||
  fail "this CPU needs Rust's target $target; run: rustup target add $target"

# Lets the linker shorten each call from 8 bytes to 2 or 4, as it does for C.
case $target in riscv*) for_cpu='-Ctarget-feature=+relax -Awarnings' ;; *) for_cpu= ;; esac
# Unlike a Cortex-M3's, the long multiplication of these takes constant time.
case $target in thumbv7em*) for_cpu='--cfg hushsum_long_multiply' ;; esac
case ${HUSHSUM_FIXED_SCALES:-0} in 0) features= ;; *) features=--no-default-features ;; esac

# The portable back ends keep no globals and have small states; SHA-256's unrolled one is 10 KB.
export RUSTFLAGS="--cfg sha2_backend=\"soft\" --cfg sha2_backend_soft=\"compact\" \
--cfg chacha20_backend=\"soft\" --cfg poly1305_backend=\"soft\" \
--cfg curve25519_dalek_backend=\"serial\" $for_cpu ${HUSHSUM_RUSTFLAGS:-}"
# Make's job server does not reach this far.
unset CARGO_ENCODED_RUSTFLAGS MAKEFLAGS MFLAGS
[ -d "$build/$target/firmware" ] || echo "hushsum: building the library for $target, which takes a minute" >&2
# shellcheck disable=SC2086 # The flags are a list of words.
cargo rustc --quiet --locked --manifest-path "$root/ffi/Cargo.toml" --target-dir "$build" \
  --lib --crate-type staticlib --features standalone $features --profile firmware --target "$target" \
  ${HUSHSUM_CARGO_FLAGS:-}

# Rust's archive has its own memcpy and arithmetic helpers, which would replace the firmware's. The
# library must keep using them, since libgcc's long multiplication is not constant-time. So they are
# linked in here and made local.
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
compiler=$1 abi=
for flag in "$@"; do case $flag in --target=*) abi=$flag ;; esac; done
case $target in riscv32*) abi="$abi -march=rv32imc -mabi=ilp32" ;; esac
# shellcheck disable=SC2086
"$compiler" $abi -r -nostdlib -Wl,--force-group-allocation,-u,hushsum_result_text -o "$work/all.o" \
  "$build/$target/firmware/libhushsum_ffi.a"
case $target in *-none-*) unhosted='-R .eh_frame -R .note.GNU-stack' ;; *) unhosted= ;; esac
# shellcheck disable=SC2086
"$objcopy" --strip-debug --wildcard --keep-global-symbol='hushsum_*' \
  -R .llvmbc -R .llvmcmd $unhosted "$work/all.o" "$work/hushsum.o"
"$ar" rcsD "$work/libhushsum.a" "$work/hushsum.o"
# An archive that has not changed keeps its date, so nothing is linked again.
cmp -s "$work/libhushsum.a" "$output" || cp "$work/libhushsum.a" "$output"
