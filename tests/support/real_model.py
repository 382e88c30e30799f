"""A real, very small model under the real llama-server. Run this file once to download and convert it."""

import contextlib
import json
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import pytest

NAME = "SmolLM2-135M-Instruct"
CACHE = Path(__file__).resolve().parents[2] / ".cache"
SERVER = CACHE / "llama/bin/llama-server"
MODEL = CACHE / "llama-models" / f"{NAME}-Q8_0.gguf"

# The model was not trained to call tools, so it is shown two exchanges first. Neither has the tests' file or text.
TEMPLATE = r"""
{%- macro turn(role, text) %}{{ '<|im_start|>' + role + '\n' + text + '<|im_end|>\n' }}{% endmacro %}
{%- macro call(name, arguments) -%}
{{ '<tool_call>\n{"name": "' + name + '", "arguments": ' + arguments + '}\n</tool_call>' }}
{%- endmacro %}
{%- macro result(text) %}{{ turn('user', '<tool_response>\n' + text + '\n</tool_response>') }}{% endmacro %}
{{- '<|im_start|>system\n' }}
{%- for message in messages if message.role == 'system' %}{{ message.content + '\n' }}{% endfor %}
{%- if tools %}
  {{- 'You can call these tools:\n' }}
  {%- for tool in tools %}{{ (tool.function | tojson) + '\n' }}{% endfor %}
{%- endif %}
{{- '<|im_end|>\n' }}
{%- if tools %}
  {%- for path, text in [('notes.md', 'buy milk'), ('pet.txt', 'cat')] %}
    {{- turn('user', 'Write "' + text + '" to ' + path) }}
    {{- turn('assistant', call('edit_file', '{"path": "' + path + '", "content": "' + text + '"}')) }}
    {{- result('ok' if loop.first else '{"status": "success", "path": "' + path + '"}') }}
    {{- turn('assistant', 'Done. I wrote "' + text + '" to ' + path + '.') }}
  {%- endfor %}
{%- endif %}
{%- for message in messages %}
  {%- if message.role == 'tool' %}
    {{- result(message.content) }}
  {%- elif message.role != 'system' %}
    {{- '<|im_start|>' + message.role + '\n' + (message.content or '') }}
    {%- for each in message.tool_calls or [] %}
      {%- set arguments = each.function.arguments %}
      {{- call(each.function.name, arguments if arguments is string else arguments | tojson) }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}
""".strip()


@contextlib.contextmanager
def served_model() -> Iterator[str]:
    """Yield the base URL of an OpenAI-style API. It answers to any model name and key."""
    if not SERVER.exists():
        pytest.skip("llama-server is not installed: run `micromamba create -p .cache/llama -c conda-forge llama.cpp`")
    if not MODEL.exists():
        pytest.skip(f"{NAME} is not converted: run `python tests/support/real_model.py`")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        SERVER,
        "--model",
        MODEL,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--jinja",
        "--chat-template",
        TEMPLATE,
    ]
    # With more than one thread, each waits on the others whenever the machine is busy.
    command += [
        "--temp",
        "0",
        "--seed",
        "1",
        "--ctx-size",
        "4096",
        "--n-predict",
        "96",
        "--parallel",
        "1",
        "--threads",
        "1",
    ]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + 60
            while not _is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"llama-server did not start:\n{log.read()[-3000:].decode(errors='replace')}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_ready(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
    except OSError:
        return False


def _tensors(file):
    """Yield each tensor of a safetensors file. They are bfloat16, which is the top half of a float32."""
    import numpy as np

    data = np.memmap(file, np.uint8, "r")
    start = 8 + int(data[:8].view("<u8")[0])
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16", entry
            first, last = entry["data_offsets"]
            halves = np.asarray(data[start + first : start + last]).view("<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def _convert(folder, target):
    import gguf

    config, tokenizer = (json.loads((folder / name).read_bytes()) for name in ("config.json", "tokenizer.json"))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(NAME)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, special = tokenizer["model"]["vocab"], {each["content"] for each in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in _tensors(folder / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows of a head, where transformers pairs its two halves.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def prepare():
    from huggingface_hub import hf_hub_download

    if not MODEL.exists():
        MODEL.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=MODEL.parent) as scratch:
            folder = Path(scratch)
            for name in ("config.json", "tokenizer.json", "model.safetensors"):
                hf_hub_download(f"HuggingFaceTB/{NAME}", name, local_dir=folder)
            _convert(folder, folder / MODEL.name)
            (folder / MODEL.name).rename(MODEL)
    print(MODEL)


if __name__ == "__main__":
    prepare()
