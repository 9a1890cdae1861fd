# shellcheck shell=bash
step "Git, for the workspaces of missions"
need_packages git
