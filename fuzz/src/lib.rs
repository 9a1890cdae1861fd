//! Runs one of `crates/fuzz-targets` under libFuzzer.

/// Defines the fuzzer of the target that the binary is named after. It sows its seeds before the corpus is read.
#[macro_export]
macro_rules! fuzzer {
    () => {
        static TARGET: std::sync::LazyLock<&fuzz_targets::Target> = std::sync::LazyLock::new(|| {
            fuzz_targets::sow(env!("CARGO_BIN_NAME"), concat!(env!("CARGO_MANIFEST_DIR"), "/corpus").as_ref())
        });

        libfuzzer_sys::fuzz_target!(init: std::sync::LazyLock::force(&TARGET), |input: &[u8]| {
            (TARGET.check)(input);
        });
    };
}
