# shellcheck shell=bash
# Lets later steps install programs that Debian 12 lacks, from conda-forge.
need_conda_packages() {
  local prefix=$PWD/target/conda/${1%%=*}
  command -v micromamba >/dev/null || { echo "Install micromamba, by which CI gets: $*" >&2; return 1; }
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@"
  export PATH="$prefix/bin:$PATH"
}
