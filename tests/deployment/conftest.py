import os

import pytest
from machine import Machine, run


@pytest.fixture(scope="session", autouse=True)
def own_namespaces():
    if os.getpid() != 1:
        pytest.exit("These tests mount over /etc. Run them as `cargo test --test deployment -- --ignored`.", 1)
    run("ip", "link", "set", "lo", "up")


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    machine.close()
