# shellcheck shell=bash
# Debian 12's PgBouncer cannot keep prepared statements, so the tests get Debian 13's too, built from its source.
step "PgBouncer"
need_packages pgbouncer libevent-dev pkg-config make
export ROOMHUB_TEST_PGBOUNCER=$PWD/target/pgbouncer/pgbouncer
[[ -x $ROOMHUB_TEST_PGBOUNCER ]] || (
  mkdir -p target/pgbouncer/{lists,cache/archives}/partial
  cd target/pgbouncer
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sort -u | sed -n 1p)
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >trixie.list
  # Lists of its own leave the system's as they are.
  apt=(apt-get -qq -o "Dir::Etc::sourcelist=$PWD/trixie.list" -o Dir::Etc::sourceparts=-
    -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD/cache")
  "${apt[@]}" update
  "${apt[@]}" source --download-only pgbouncer
  tar --extract --strip-components 1 --file pgbouncer_*.orig.tar.gz
  ./configure --quiet --without-openssl --without-cares CFLAGS=-O0
  make --silent pgbouncer
)
