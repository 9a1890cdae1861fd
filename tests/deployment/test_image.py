"""What can be known of the image without an engine to build it."""

import os
import re
import tomllib

from machine import PROJECT, Image, own_directory, run


def test_the_images_defaults_serve_members_without_root(machine):
    image = Image()
    assert image.account["user"] != 0
    own_directory(image.volume, image.account)
    machine.start_hub(image.argv, image.env, image.account)
    machine.converse(run("roomhub", "admin", "rooms", "create", "workshop", env=image.env, **image.account))


def test_the_binary_needs_only_the_libraries_of_the_base_image():
    needed = re.findall(r"(\S+)\.so\S* =>", run("ldd", os.environ["ROOMHUB_TEST_BINARY"]))
    assert "libc" in needed
    assert set(needed) <= {"libc", "libm", "libgcc_s"}


def test_the_builder_has_the_right_rust_and_all_that_the_package_is_built_from():
    manifest = tomllib.loads((PROJECT / "Cargo.toml").read_text())
    assert f"FROM rust:{manifest['workspace']['package']['rust-version']}-" in (PROJECT / "Dockerfile").read_text()
    context = set(re.findall(r"^!(.+)", (PROJECT / ".dockerignore").read_text(), re.MULTILINE))
    sources = manifest["package"]["include"] + manifest["workspace"]["members"]
    assert {path.strip("/").split("/")[0] for path in sources} - {"docs"} <= context
