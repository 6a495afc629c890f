"""Files, paths and sizes as people and their editors write them. Each gives the clean result, or names the cause."""

import codecs
import json
import os
import shutil

import pytest

REQUEST = ["--max-tokens", 3, "--temperature", 1, "--json", "--system", "Be brief.", "The user is in déjà vu"]


def answer(plimsoll, model, *flags):
    reply = plimsoll("run", model, *REQUEST, *flags).json
    return reply["prompt_tokens"], reply["tokens"], reply["logprobs"]


@pytest.fixture(scope="module")
def clean(plimsoll, models):
    return answer(plimsoll, models / "qwen3moe")


@pytest.fixture
def folder(models, tmp_path):
    return shutil.copytree(models / "qwen3moe", tmp_path / "model")


def with_objects(value, change):
    if isinstance(value, dict):
        return change({key: with_objects(member, change) for key, member in value.items()})
    return [with_objects(item, change) for item in value] if isinstance(value, list) else value


def as_notepad_saves(document):
    return (json.dumps(document, indent="\t", ensure_ascii=False) + "\n\n").replace("\n", "\r\n").encode("utf-8-sig")


def in_reverse(document):
    return json.dumps(with_objects(document, lambda members: dict(reversed(members.items())))).encode()


def with_unknown_keys(document):
    extra = {"_note": "é\n", "x": {"deep": [[], {}, None, [1, "a"], -1e300], "model": {"vocab": [1]}}, "big": 10**30}
    return json.dumps(extra | document | {"zz": None}).encode()


@pytest.mark.parametrize("save", [as_notepad_saves, in_reverse, with_unknown_keys])
def test_every_json_file_saved_another_way(plimsoll, folder, clean, save):
    files = list(folder.glob("*.json"))
    assert len(files) == 5
    for path in files:
        path.write_bytes(save(json.loads(path.read_bytes())))
    assert answer(plimsoll, folder) == clean


def test_whole_numbers_written_as_decimals_and_the_reverse(plimsoll, folder, clean):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"hidden_size": 64.0, "rope_theta": 1000000}))
    assert answer(plimsoll, folder) == clean


def test_a_template_file_from_windows(plimsoll, folder, clean):
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    template = settings.pop("chat_template") + "\n"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8-sig", newline="\r\n")
    assert answer(plimsoll, folder) == clean


SPOILED = {
    "UTF-16": lambda text: text.encode("utf-16"),  # what PowerShell's > writes
    "empty": lambda text: b"",
    "JSON": lambda text: text.rstrip().removesuffix("}").encode() + b",}",
    "Git LFS": lambda text: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
}


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("cause", SPOILED)
def test_a_spoiled_file_is_named_with_the_cause(plimsoll, folder, name, cause):
    (folder / name).write_bytes(SPOILED[cause]((folder / name).read_text()))
    message = plimsoll("run", folder, *REQUEST, status=4).stderr
    assert f"/{name}" in message and cause in message.replace(str(folder), "")


def test_a_template_file_in_another_encoding(plimsoll, folder):
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}", encoding="utf-16")
    assert "UTF-16" in plimsoll("run", folder, *REQUEST, status=4).stderr


def test_what_file_managers_leave_in_a_folder(plimsoll, folder, clean):
    for name in (".DS_Store", "._config.json", "._model-00001-of-00002.safetensors", "config.json~", "Thumbs.db"):
        (folder / name).write_bytes(b"\0\5\x16\7")
    shutil.copy(folder / "model-00001-of-00002.safetensors", folder / "model-00001-of-00002 (1).safetensors")
    (folder / "gone").symlink_to("nowhere")
    assert answer(plimsoll, folder) == clean


@pytest.mark.parametrize("name", ["my modèl (2) {0} 100%s", "-1-of-2.gguf", os.fsdecode(b"latin-\xe9")])
def test_odd_names_in_every_path(plimsoll, models, tmp_path, clean, name):
    folder = shutil.copytree(models / "qwen3moe", tmp_path / name)
    flags = ("--cache-dir", folder / f"{name} cache")
    assert answer(plimsoll, folder, *flags) == answer(plimsoll, f"{folder}//", *flags) == clean
    assert plimsoll("run", folder / "config.json", *REQUEST, *flags).json["cached_tokens"] == clean[0]
    for part in models.glob("split-*"):
        shutil.copy(part, folder / part.name.replace("split", name))
    assert plimsoll("plan", folder / f"{name}-00002-of-00003.gguf", "--json").json["fits"]


def test_links_as_a_download_cache_makes_them(plimsoll, models, tmp_path, clean):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshot").mkdir()
    for number, path in enumerate((models / "qwen3moe").iterdir()):
        shutil.copy(path, tmp_path / "blobs" / str(number))
        (tmp_path / "snapshot" / path.name).symlink_to(f"../blobs/{number}")
    (tmp_path / "latest").symlink_to("snapshot")
    (tmp_path / "cache").symlink_to("blobs")
    assert answer(plimsoll, tmp_path / "latest", "--cache-dir", tmp_path / "cache") == clean


def test_a_link_with_a_name_of_its_own(plimsoll, models, tmp_path):
    (tmp_path / "whole").symlink_to(models / "qwen3moe.gguf")
    assert answer(plimsoll, tmp_path / "whole") == answer(plimsoll, models / "qwen3moe.gguf")
    (tmp_path / "part").symlink_to(models / "split-00001-of-00003.gguf")
    assert "one of 3 parts, but the others cannot be found" in plimsoll("plan", tmp_path / "part", status=4).stderr


def test_broken_links_are_called_that(plimsoll, folder, tmp_path):
    (tmp_path / "model.gguf").symlink_to("moved.gguf")
    message = plimsoll("plan", tmp_path / "model.gguf", status=4).stderr
    assert "model.gguf" in message and "link" in message.replace(str(tmp_path), "") and "moved.gguf" in message
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer.json").symlink_to("../blobs/1")
    assert "../blobs/1" in plimsoll("plan", folder, status=4).stderr


@pytest.mark.parametrize("command", ["run", "perplexity", "tokenize"])
def test_every_command_reads_a_prompt_file_from_windows(plimsoll, models, tmp_path, command):
    def result(content, status=0):
        (tmp_path / "mon prompt é.txt").write_bytes(content)
        flags = ["--max-tokens", 1] if command == "run" else []
        request = [command, models / "qwen3moe.gguf", "--prompt-file", tmp_path / "mon prompt é.txt", "--json", *flags]
        done = plimsoll(*request, status=status)
        return done.stderr if status else {key: done.json.get(key) for key in ("tokens", "logprobs", "prompt_tokens")}

    ending = "\n" if command == "tokenize" else "\r\n"  # it alone takes line ends as they are
    expected = result("two\nlines é".encode())
    assert any(expected.values())
    assert result(codecs.BOM_UTF8 + f"two{ending}lines é".encode()) == expected
    for encoding in ("utf-16", "cp1252"):
        assert "UTF-8" in result("two lines é".encode(encoding), status=2)


@pytest.mark.parametrize(
    ("size", "spellings"),
    [
        (1536 << 20, ["1.5GiB", "1.5G", "1.5g", "1536M", "1536 MiB", "1536Mi", "1610612736", " 1.5 gib "]),
        (1_500_000_000, ["1.5GB", "1.5gb", "1500 MB", "1500000kB", "37.5%"]),
    ],
)
def test_sizes_in_the_usual_spellings(plimsoll, models, size, spellings):
    for spelling in spellings:
        plan = plimsoll("plan", models / "llama.gguf", "--machine-memory", "4GB", f"--memory={spelling}", "--json")
        assert plan.json["limit_bytes"] == size, spelling


@pytest.mark.parametrize(
    ("size", "status", "cause"), [("1,5GB", 2, "comma"), ("1.5", 2, "1.5GiB"), ("6", 3, "6 bytes"), ("-1G", 2, "6GiB")]
)
def test_an_unclear_size_is_never_guessed(plimsoll, models, size, status, cause):
    assert cause in plimsoll("plan", models / "llama.gguf", "--memory", size, status=status).stderr
