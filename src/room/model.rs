//! A seeded property test.
