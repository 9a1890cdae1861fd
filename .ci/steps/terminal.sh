# shellcheck shell=bash
step "A terminal to test chat in"
need_packages tmux
