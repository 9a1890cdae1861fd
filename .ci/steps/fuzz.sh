# shellcheck shell=bash
step "The fuzzers compile"
# With the workspace's versions, and in its build directory so that the next run finds them checked.
cp Cargo.lock fuzz/Cargo.lock
cargo fmt --manifest-path fuzz/Cargo.toml --check
CARGO_TARGET_DIR=$PWD/target cargo clippy --manifest-path fuzz/Cargo.toml --no-default-features -- -D warnings
