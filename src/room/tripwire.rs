//! Lets a fault run make a room panic. Release builds do not hold this module.

use std::sync::LazyLock;

use roomhub_protocol::room::entry::Draft;

static WORDS: LazyLock<Option<String>> =
    LazyLock::new(|| std::env::var("ROOMHUB_TEST_PANIC_ON").ok().filter(|words| !words.is_empty()));

/// Panics if `post` holds the words in `ROOMHUB_TEST_PANIC_ON`.
pub(super) fn check(post: &Draft) {
    let is_tripped = WORDS.as_ref().is_some_and(|words| post.line(0, 0).contains(words));
    assert!(!is_tripped, "as ROOMHUB_TEST_PANIC_ON asks");
}
