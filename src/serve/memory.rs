//! The allocator.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Returns what this thread has freed to the system. mimalloc does that only while a thread allocates, so a hub that
/// went quiet after a burst would keep the burst's memory.
pub(super) fn give_back() {
    mimalloc::collect(true);
}
