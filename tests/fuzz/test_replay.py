import subprocess
from pathlib import Path

import pytest
from fuzz_seeds import CORPORA


@pytest.mark.parametrize("name", CORPORA)
def test_seeds_and_past_findings(name, program, models, tmp_path):
    build = Path(program).parent
    inputs = CORPORA[name].write_seeds(tmp_path, models)
    assert len(inputs) >= 5
    done = subprocess.run([build / CORPORA[name].target, *inputs], cwd=build.parent, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-1000:]
