//! Runs what `deploy/`, the Dockerfile and docker-compose.yml configure, with native programs. The tests are the Python
//! files beside this one.

use std::process::Command;

#[test]
#[ignore = "needs root on Linux, and what .ci/steps/deployment.sh installs"]
fn each_deployment_serves_members() {
    let python = std::env::var("ROOMHUB_TEST_PYTHON").unwrap_or_else(|_| "python3".into());
    // In namespaces of their own the tests can use the real ports and paths, reach no network, and leave nothing behind.
    let status = Command::new("unshare")
        .args(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"])
        .args([
            &python,
            "-B",
            "-m",
            "pytest",
            "-p",
            "no:cacheprovider",
            "--disable-plugin-autoload",
            "tests/deployment",
        ])
        .env("ROOMHUB_TEST_BINARY", env!("CARGO_BIN_EXE_roomhub"))
        .status()
        .expect("`unshare` is on the PATH");
    assert!(status.success());
}
