"""The models on a machine, and their names. The hub is a small server of the test's own."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from server_process import ServerProcess

COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        _, *words = self.path.partition("?")[0].removeprefix("/api/models").split("/", 5)
        files, status, headers = self.server.repositories.get("/".join(words[:2])), 200, {}
        if files is None:
            status, body = 404, b"{}"
        elif words[2] == "revision":
            body = json.dumps({"sha": COMMIT}).encode()
        elif words[2] == "tree":
            facts = {name: {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)} for name, data in files.items()}
            body = json.dumps(
                [
                    {"type": "file", "path": name, "oid": COMMIT, "size": lfs["size"], "lfs": lfs}
                    for name, lfs in facts.items()
                ]
            ).encode()
        else:
            whole = files[words[4]]
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            status, body, headers = (
                206,
                whole[first : last + 1],
                {"Content-Range": f"bytes {first}-{last}/{len(whole)}"},
            )
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *words):
        pass


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def hub(models, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        names = {"Tiny-Q4_K_M.gguf": "llama", "UD/Tiny-UD-Q4_K_M.gguf": "qwen3", "Tiny-Q8_0.gguf": "quantized"}
        ggufs = {name: (models / f"{model}.gguf").read_bytes() for name, model in names.items()}
        server.repositories = {
            "maker/Tiny-GGUF": ggufs | {"Tiny-TQ1_0.gguf": b"GGUF, but no more"},
            "maker/Embedder": contents(models / "embedders" / "bert_cls"),
        }
        server.asked = []
        for name in ("HF_HOME", "HF_HUB_OFFLINE", "HF_TOKEN", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME"):
            monkeypatch.delenv(name, raising=False)
        places = {"HOME": tmp_path, "HF_HUB_CACHE": tmp_path / "hub", "OLLAMA_MODELS": tmp_path / "ollama"}
        for name, value in (
            places | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*"}
        ).items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def others(models, tmp_path):
    """What Ollama and LM Studio keep."""
    blob = "a" * 64
    for name, kinds in {"library/small/latest": ["model", "params"], "library/tuned/1b": ["model", "adapter"]}.items():
        layers = [{"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{blob}"} for kind in kinds]
        manifest = tmp_path / "ollama/manifests/registry.ollama.ai" / name
        manifest.parent.mkdir(parents=True)
        manifest.write_text(json.dumps({"layers": layers}))
    for model, place in (
        ("qwen2", f"ollama/blobs/sha256-{blob}"),
        ("olmoe", ".lmstudio/models/lab/Moe-GGUF/Moe-F32.gguf"),
    ):
        (tmp_path / place).parent.mkdir(parents=True)
        shutil.copyfile(models / f"{model}.gguf", tmp_path / place)


def names(plimsoll):
    return [model["name"] for model in plimsoll("list", "--json").json["models"]]


@pytest.mark.parametrize(
    ("typed", "family"),
    [
        ("maker/Tiny-GGUF", "llama"),
        ("maker/Tiny-GGUF:q8_0", "qwen3moe"),
        ("hf.co/maker/Tiny-GGUF:UD-Q4_K_M", "qwen3"),
        ("https://huggingface.co/maker/Tiny-GGUF/tree/main", "llama"),
        ("https://huggingface.co/maker/Tiny-GGUF/resolve/main/UD/Tiny-UD-Q4_K_M.gguf?download=true", "qwen3"),
    ],
)
def test_names_on_the_hub_are_what_people_type(plimsoll, typed, family):
    assert plimsoll("show", typed, "--json").json.items() >= {"family": family, "is_local": False}.items()


def test_a_mistyped_path_asks_nobody(plimsoll, hub, tmp_path):
    (tmp_path / "models").mkdir()
    for typed in ("models/tiny", "missing/tiny.gguf", "./a/b", "tiny"):
        assert typed in plimsoll("show", typed, status=4).stderr
    assert "not on huggingface.co" in plimsoll("show", "https://example.com/a/b", status=2).stderr
    assert "main branch" in plimsoll("show", "https://huggingface.co/a/b/tree/v2", status=2).stderr
    assert hub.asked == []


def test_list_has_downloads_and_what_others_keep(plimsoll, others, hub, models):
    for name in ("maker/Tiny-GGUF:Q8_0", "maker/Embedder"):
        plimsoll("pull", name)
    hub.asked.clear()
    listed = {model.pop("name"): model for model in plimsoll("list", "--json").json["models"]}
    assert list(listed) == ["lab/Moe-GGUF:F32", "maker/Embedder", "maker/Tiny-GGUF:Q8_0", "small:latest"]
    assert [model["from"] for model in listed.values()] == ["LM Studio", "download", "download", "Ollama"]
    tiny = listed["maker/Tiny-GGUF:Q8_0"]
    assert tiny["size_bytes"] == (models / "quantized.gguf").stat().st_size and tiny["runs"] == "resident"
    assert tiny["min_memory_bytes"] == plimsoll("plan", "tiny-gguf", "--json").json["min_memory_bytes"]
    assert plimsoll("list", "--memory", "1MiB").stdout.count("does not fit") == 4
    assert contents(Path(listed["maker/Embedder"]["path"])) == hub.repositories["maker/Embedder"]

    for typed, model in (("small", "qwen2"), ("moe-gguf", "olmoe"), ("Tiny-GGUF", "quantized")):
        replies = [
            plimsoll("run", name, "Hi", "--max-tokens", 3, "--json") for name in (typed, models / f"{model}.gguf")
        ]
        assert replies[0].json["logprobs"] == replies[1].json["logprobs"]
        assert ("Ollama's own" in replies[0].stderr) == (typed == "small")
    assert hub.asked == []


def test_serve_without_a_model_serves_the_library(program, others, tmp_path):
    (tmp_path / ".lmstudio/models/lab/Moe-GGUF/Moe-Q2_K.gguf").write_bytes(b"GGUF")
    with ServerProcess(program, [], "--context", 256) as server:
        assert [model["id"] for model in server.json("/v1/models")["data"]] == ["lab/Moe-GGUF:F32", "small:latest"]
        assert server.json("/v1/completions", {"model": "small", "prompt": "x"})["model"] == "small:latest"
        assert "lab/Moe-GGUF:Q2_K is left out" in server.log()


def test_rm_deletes_one_download_and_nothing_else(plimsoll, others, tmp_path):
    for name in ("maker/Tiny-GGUF", "maker/Tiny-GGUF:Q8_0", "maker/Embedder"):
        snapshot = Path(plimsoll("pull", name).stdout.strip())
    (snapshot / "model.onnx").write_text("another program's")
    before = contents(tmp_path)
    for typed, words in (
        ("Tiny-GGUF", "give more of the name"),
        ("small", "Ollama"),
        ("Moe-GGUF", "LM Studio"),
        (snapshot, "only downloads"),
    ):
        assert words in plimsoll("rm", typed, status=2).stderr
    assert contents(tmp_path) == before

    plimsoll("rm", "Tiny-GGUF:Q8_0")
    assert (
        len(list(tmp_path.glob("hub/*Tiny*/blobs/*"))) == 1 and plimsoll("show", "Tiny-GGUF", "--json").json["is_local"]
    )
    plimsoll("rm", "maker/Tiny-GGUF")
    plimsoll("rm", "hf:maker/Embedder")
    assert not list(tmp_path.glob("hub/*Tiny*")) and names(plimsoll) == ["lab/Moe-GGUF:F32", "small:latest"]
    assert (snapshot / "model.onnx").exists() and (snapshot / "config.json").exists()


def test_plan_compares_the_quantisations(plimsoll, models):
    tight = plimsoll("plan", models / "quantized.gguf", "--json").json["dense_memory_bytes"] + (2 << 20)
    rows = plimsoll("plan", "hf:maker/Tiny-GGUF", "--memory", tight, "--json").json["quantisations"]
    rows = {row["name"].rpartition(":")[2]: row for row in rows}
    assert {name for name, row in rows.items() if row["chosen"]} == {"Q4_K_M"}
    assert rows.keys() == {"TQ1_0", "Q4_K_M", "UD-Q4_K_M", "Q8_0"} and "error" in rows["TQ1_0"]
    assert rows["Q8_0"]["runs"] == "streams experts" and rows["Q8_0"]["likely_read_bytes_per_token"] > 0
    assert rows["Q8_0"]["download_bytes"] == (models / "quantized.gguf").stat().st_size
    assert "\n* Q4_K_M " in plimsoll("plan", "maker/Tiny-GGUF").stdout
    assert "quantisations" not in plimsoll("plan", "maker/Tiny-GGUF:Q8_0", "--json").json
