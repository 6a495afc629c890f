"""A trained model on Mesa's software device. It downloads the model, so only `make check-gpu` runs it."""

ASK = ("run", "hf:HuggingFaceTB/SmolLM2-135M-Instruct", "What is the capital of France?", "--temperature", 0, "--json")


def test_the_demo_model_answers_as_on_the_cpu(plimsoll, lavapipe):
    on_gpu = plimsoll(*ASK, "--memory", "1GiB", "--gpu", "llvmpipe")
    assert "Paris" in on_gpu.json["text"]
    assert on_gpu.json["logprobs"] == plimsoll(*ASK, "--memory", "512MiB").json["logprobs"]
    assert on_gpu.json["gpu_launches"] > 0
    assert on_gpu.peak_bytes <= on_gpu.json["planned_bytes"] <= 1 << 30
