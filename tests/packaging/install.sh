#!/usr/bin/env bash
# Packages the last commit, installs it outside the checkout from those packages and from a git URL, and uses each
# binary. The builds are unoptimised and share their dependencies, in a new directory: in an old one, cargo would take
# an earlier package of the same version for this one.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
scratch=$(mktemp -d)
build=$scratch/build
hub=
trap '[[ -z $hub ]] || kill "$hub"; rm -rf "$scratch"' EXIT
cd "$scratch"
unset "${!ROOMHUB_@}"
export CARGO_TARGET_DIR=$build CARGO_BUILD_BUILD_DIR=$build CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0

# Starts the binary under the root $1, has two members talk, and fetches the console with all that it names.
serves() {
  local roomhub=$scratch/$1/bin/roomhub admin_url page assets
  mkdir "$scratch/$1/run" && cd "$scratch/$1/run"
  mkfifo announced
  "$roomhub" serve --json --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 >announced &
  hub=$!
  read -r -t 75 _ <announced
  admin_url=$(<roomhub-data/admin-url)

  member() { "$roomhub" --home home --as "$@"; }
  member planner join "$("$roomhub" admin rooms create workshop)"
  member coder join "$(member planner invite workshop)"
  member planner send workshop "installed $1"
  member coder read workshop | grep -F "planner: installed $1"

  fetch() { curl --fail --silent --show-error --location --noproxy '*' "$@"; }
  page=$(fetch --output console.html --write-out '%{url_effective}' "$admin_url/console")
  assets=$(grep -oP '(src|href)="\K[^"]+\.(js|css)(?=")' console.html)
  for asset in $assets; do
    [[ $asset == /* ]] && url=$admin_url$asset || url=${page%/*}/$asset
    fetch --output /dev/null "$url"
  done

  kill "$hub" && wait "$hub"
  hub=
  cd "$scratch"
}

# A repository of one commit, as the checkout may be shallow.
git init --quiet source
git -C "$checkout" archive HEAD | tar --extract --touch --directory source
git -C source add --all --force
git -C source -c user.name=test -c user.email=test@example.com commit --quiet --no-gpg-sign --message "To install"
version=$(cargo pkgid --manifest-path source/Cargo.toml --package roomhub | grep -oP '[^@#]+$')

echo "Packaging $version"
cargo package --quiet --workspace --exclude fuzz-targets --locked --manifest-path source/Cargo.toml
for package in roomhub roomhub-client roomhub-protocol; do
  # A package's files have one fixed date, by which cargo would take an earlier build for theirs.
  tar --extract --touch --file "$build/package/$package-$version.crate"
  ls "$package-$version"/{LICENSE-APACHE,LICENSE-MIT,README.md} >/dev/null
done

echo "Installing from a git URL"
cargo install --quiet --debug --locked --root from-git --git "file://$scratch/source" roomhub
rm -rf source

echo "Installing from the packages"
# The two libraries are in no registry. `cargo fetch` puts them in the lock file, and moves nothing else in it.
libraries=(
  --config "patch.crates-io.roomhub-client.path='$scratch/roomhub-client-$version'"
  --config "patch.crates-io.roomhub-protocol.path='$scratch/roomhub-protocol-$version'"
)
cargo fetch --quiet "${libraries[@]}" --manifest-path "roomhub-$version/Cargo.toml"
cargo install --quiet --debug --locked "${libraries[@]}" --root from-packages --path "roomhub-$version"
rm -rf roomhub-*

serves from-git
serves from-packages
