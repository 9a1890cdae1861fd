# shellcheck shell=bash
step "A terminal to test chat in, and a TLS proxy to test members through"
need_packages haproxy openssl tmux
