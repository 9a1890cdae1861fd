#![no_main]
roomhub_fuzz::fuzzer!();
