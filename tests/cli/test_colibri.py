"""Planning GLM-5.2 at full size, from a Colibri container of sparse files."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

GENERATOR = Path(__file__).parents[2] / "tools" / "synth_glm.py"
GIB = 1 << 30
# The published container's figures.
OUTSIDE_ROUTED_EXPERTS = 11_074_469_760
EMBEDDING = 154_880 * (6144 + 4)
TRUNK_EXPERT, DRAFT_EXPERT = 18_915_328, 37_789_696


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    folder = tmp_path_factory.mktemp("glm")
    subprocess.run([sys.executable, GENERATOR, "colibri", folder], check=True)
    yield folder
    shutil.rmtree(folder)


def plan_of(plimsoll, folder, *flags, status=0):
    machine = ["--machine-memory", "16GiB", "--memory", "13GiB", "--context", 4096]
    return plimsoll("plan", folder, *machine, *flags, "--json", status=status)


def without(container, prefix, folder):
    for path in container.iterdir():
        if not path.name.startswith(prefix):
            (folder / path.name).symlink_to(path)
    return folder


def test_the_generator_writes_the_published_sizes(container):
    total = 0
    for shard in container.glob("*.safetensors"):
        with shard.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        ranges = [tensor["data_offsets"] for name, tensor in header.items() if ".mlp.experts." not in name]
        total += sum(end - start for start, end in ranges)
    assert total == OUTSIDE_ROUTED_EXPERTS


def test_it_fits_12_gib_with_three_drafts(plimsoll, container):
    plan = plan_of(plimsoll, container, "--draft", 3).json
    assert plan["fits"] and not plan["warnings"]
    assert plan["min_memory_bytes"] <= 12 * GIB
    items = {item["name"]: item["bytes"] for item in plan["items"]}
    # The embedding table stays on disk. The rest takes a little more, to be read without copying.
    found = items["resident weights"] + items["draft weights"] + EMBEDDING
    assert OUTSIDE_ROUTED_EXPERTS <= found <= 1.002 * OUTSIDE_ROUTED_EXPERTS
    assert plan["expert_bytes"] == pytest.approx(256 * (75 * TRUNK_EXPERT + DRAFT_EXPERT), rel=0.002)


def test_without_the_indexer_shards_the_context_ends_at_index_topk(plimsoll, container, tmp_path):
    folder = without(container, "out-idx", tmp_path)
    assert plimsoll("plan", folder, "--machine-memory", "16GiB", "--json").json["max_context"] == 2048
    refused = plan_of(plimsoll, folder, status=3)
    assert "--dense-attention" in refused.stdout + refused.stderr
    plan = plan_of(plimsoll, folder, "--dense-attention").json
    assert plan["fits"] and any("beyond 2048" in warning for warning in plan["warnings"])


def test_a_prompt_beyond_index_topk_is_refused_with_the_cause(plimsoll, models, tmp_path):
    folder = without(models / "glmdsa_colibri", "out-idx", tmp_path)
    request = ["--memory", "256MiB", "--max-tokens", 1, "some long prompt " * 3]
    assert "indexer's weights are missing" in plimsoll("run", folder, *request, status=3).stderr
    assert "results differ" in plimsoll("run", folder, *request, "--dense-attention").stderr


def test_without_the_draft_shard_it_runs_and_says_so(plimsoll, container, tmp_path):
    folder = without(container, "out-mtp", tmp_path)
    assert plan_of(plimsoll, folder).json["fits"]
    plan = plan_of(plimsoll, folder, "--draft", 3).json
    assert plan["draft"] == 0
    assert any("MTP" in warning for warning in plan["warnings"])
