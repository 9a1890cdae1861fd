//! Each target on its seeds and on a few changes to them, so that none falls behind its parser.

use std::path::Path;

use fuzz_targets::TARGETS;
use rand::rngs::StdRng;
use rand::{RngExt as _, SeedableRng as _};

#[test]
fn every_parser_takes_its_seeds_and_keeps_its_properties_when_they_are_damaged() {
    let mut random = StdRng::seed_from_u64(1);
    for target in &TARGETS {
        for seed in (target.seeds)() {
            assert!((target.check)(&seed), "{} refuses {}", target.name, seed.escape_ascii());
            for _ in 0..8 {
                let (mut damaged, place) = (seed.clone(), random.random_range(0..seed.len()));
                damaged[place] ^= 1 << random.random_range(0..8);
                (target.check)(&damaged);
                (target.check)(&seed[..place]);
            }
        }
    }
}

#[test]
fn cargo_fuzz_has_every_target() {
    let manifest = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/Cargo.toml"));
    let manifest = manifest.expect("the fuzzer's manifest");
    assert!(TARGETS.iter().all(|target| manifest.contains(&format!("name = \"{}\"", target.name))));
}
