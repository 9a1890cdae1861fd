# shellcheck shell=bash
step "Licences and bans"
need_conda_packages cargo-deny=0.19.0
cargo deny --locked check licenses bans sources

step "Packages, and installs outside the checkout"
need_packages curl
tests/packaging/install.sh
