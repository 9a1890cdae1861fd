//! The allocator.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Returns what this thread has freed to the system. mimalloc does that only while a thread allocates, so a hub that
/// went quiet after a burst would keep the burst's memory.
#[expect(unsafe_code, reason = "mimalloc has no safe wrapper for this")]
pub(super) fn give_back() {
    // SAFETY: `mi_collect` has no preconditions, and touches only memory that is free.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
