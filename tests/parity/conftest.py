import os
import subprocess

import numpy as np
import pytest


@pytest.fixture
def ask_peer(tmp_path):
    def ask(question, *arguments, module="peer"):
        command = [os.environ["PEER_PYTHON"], "-m", f"tests.parity.{module}", question, tmp_path]
        subprocess.run([*command, *map(str, arguments)], check=True)
        return np.load(tmp_path / "results.npz")

    return ask
