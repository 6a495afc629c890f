"""The command line on Mesa's software device, whatever GPUs the machine has."""

import pytest

MIB = 1 << 20
ON_GPU = ("--gpu", "llvmpipe", "--gpu-memory", "64MiB")
ASK = ("Hello", "--max-tokens", 8, "--context", 256, "--ignore-eos", "--json")


pytestmark = pytest.mark.usefixtures("lavapipe")


def test_devices_lists_the_software_device(plimsoll):
    (device,) = plimsoll("devices", "--json").json["devices"]
    assert (device["index"], device["kind"], device["lacks"]) == (0, "software", "")
    assert device["name"] in plimsoll("devices").stdout


def test_without_a_driver_only_a_gpu_is_refused(plimsoll, models, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "/nonexistent.json")
    assert "install the GPU's Vulkan driver" in plimsoll("devices").stdout
    assert plimsoll("devices", "--json").json["devices"] == []
    assert "Vulkan driver" in plimsoll("run", models / "llama.gguf", *ASK, *ON_GPU, status=1).stderr
    plimsoll("run", models / "llama.gguf", *ASK)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--gpu-memory", "1GiB"), "name it with --gpu"),
        (("--gpu", "radeon"), "0 is llvmpipe"),
        (("--gpu", "0", "--gpu-memory", "50%"), "such as 8GiB"),
    ],
)
def test_a_bad_choice_names_its_remedy(plimsoll, models, flags, cause):
    assert cause in plimsoll("plan", models / "llama.gguf", *flags, status=2).stderr


def test_a_gpu_serves_one_model(plimsoll, models):
    assert "one model" in plimsoll("serve", models / "llama.gguf", models / "qwen3.gguf", *ON_GPU, status=2).stderr


def test_the_plan_has_the_gpus_lines_and_says_what_stays(plimsoll, models):
    plan = plimsoll("plan", models / "glmdsa_colibri", *ON_GPU, "--json").json
    assert sum(item["bytes"] for item in plan["gpu_items"]) == plan["gpu_planned_bytes"] <= 64 * MIB
    host = {item["name"]: item["bytes"] for item in plan["items"]}
    assert host["GPU, in this memory"] == plan["gpu_planned_bytes"]
    assert host["GPU driver"] > 32 * MIB
    table = plimsoll("plan", models / "glmdsa_colibri", *ON_GPU).stdout
    assert "On llvmpipe" in table
    assert "the indexer's choice of rows" in table


def test_the_answer_is_the_cpus_and_the_driver_is_within_the_limit(plimsoll, models, monkeypatch):
    monkeypatch.setenv("MESA_SHADER_CACHE_DISABLE", "true")  # compiling takes the most memory
    model = models / "llama.gguf"
    least = plimsoll("plan", model, *ON_GPU, "--context", 256, "--json").json["min_memory_bytes"]
    limit = least + 24 * MIB  # the driver's line is measured anew
    outcome = plimsoll("run", model, *ASK, *ON_GPU, "--memory", limit)
    assert outcome.json["logprobs"] == plimsoll("run", model, *ASK).json["logprobs"]
    assert outcome.json["gpu_launches"] > 0
    assert outcome.peak_bytes <= outcome.json["planned_bytes"] <= limit
