import json
import shutil
import subprocess
import sys
import weakref

import huggingface_hub
import pytest
from huggingface_hub import errors

import credax
from credax.errors import CredaxError, CredaxWarning
from credax.lm import ScoreRequest
from credax.lm.checkpoint import Checkpoint
from credax.lm.local import LocalAgent, weights
from credax.lm.local.model.config import Config
from tests.lm.checkpoints import chat, write_checkpoint


def score(model):
    return LocalAgent("a", str(model)).score([ScoreRequest(chat("?"), ["4"])])[0][0]


@pytest.fixture
def folder(agent, tmp_path):
    return shutil.copytree(agent.model, tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mamba"}, "'mamba' is not supported.*url"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "not a causal language model"),
        ({"architectures": ["LlamaForTokenClassification"]}, "not a causal language model"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"num_hidden_layers": "two"}, "malformed setting"),
        ({"quantization_config": {"bits": 4}}, "quantized"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"per_layer_config": {"1": {"skip": ["mlp"]}}}, "per_layer_config is not supported"),
        ({"model_type": "idefics3", "text_config": {"model_type": "detr"}}, "around a detr"),
        (
            {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}},
            "type 'dynamic' is not",
        ),
        ({"rope_parameters": {"rope_type": "llama3"}}, "missing or malformed.*'factor'"),
        ({"intermediate_size": 64}, r"gate_proj.weight has shape \(48, 32\)"),
        ({"num_hidden_layers": 1}, "does not account for the tensor model.layers.1"),
        ({"tie_word_embeddings": False}, "lack the tensor lm_head.weight"),
    ],
)
def test_an_unsupported_checkpoint_is_refused_with_its_cause(folder, change, message):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(CredaxError, match=message):
        score(folder)


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("config.json", None, "no config.json"),
        ("config.json", "{", "config.json: cannot be read"),
        ("model*", None, "safetensors weights only"),
        ("model-00002*", None, "has no model-00002"),
        ("model-00001*", "cut short", "is damaged"),
        ("tokenizer*", None, "tokenizer"),
        ("*.index.json", '{"weight_map": {"a": "../other"}}', "outside the checkpoint"),
    ],
)
def test_a_missing_or_damaged_file_is_named(folder, pattern, content, message):
    for path in folder.glob(pattern):
        path.unlink() if content is None else path.write_text(content)
    with pytest.raises(CredaxError, match=message):
        score(folder)


def test_the_unused_encoder_of_gemma_3_is_not_read(monkeypatch):
    from transformers import DetrConfig

    # These settings would ask the hub for those of their backbone.
    monkeypatch.setattr(DetrConfig, "__init__", lambda *_, **__: pytest.fail("it was read"))
    parts = {"text_config": {"num_hidden_layers": 2}, "vision_config": {"model_type": "detr"}}
    assert Config.from_json({"model_type": "gemma3", **parts}).layers == 2


def test_a_base_model_scores_with_a_notice(folder):
    (folder / "chat_template.jinja").unlink()
    with pytest.warns(CredaxWarning, match="no chat template"):
        assert score(folder).total < 0


def test_a_folders_revision_follows_its_weights(agent, folder):
    assert Checkpoint.find(str(folder)).revision == agent.identity.revision
    write_checkpoint(folder, seed=1)
    assert Checkpoint.find(str(folder)).revision != agent.identity.revision


def test_an_identity_imports_no_transformers(agent):
    program = (
        "import sys; from credax.lm.local import LocalAgent\n"
        f"assert LocalAgent('a', {agent.model!r}).identity.dtype\n"
        "assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_new_run_refuses_an_unsupported_setting_before_it_begins(folder, tmp_path):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"hidden_act": "gelu"}))
    (tmp_path / "p.toml").write_text('[agents.a]\nmodel = "model"')
    with pytest.raises(CredaxError, match="hidden_act"):
        credax.run([{"question": "?"}], panel=tmp_path / "p.toml", out=tmp_path / "run")
    assert not (tmp_path / "run" / "questions.jsonl").exists()


def bare(error):
    """The hub's errors want an HTTP response, which these tests have no use for."""
    return error.__new__(error)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError, "is gated: accept its terms.*hf auth login"),
        (errors.RepositoryNotFoundError, "neither a folder nor a model"),
        (errors.RevisionNotFoundError, "no revision 'v2'"),
        (errors.LocalEntryNotFoundError, "could not be downloaded"),
    ],
)
def test_a_refusal_by_the_hub_says_what_to_do(monkeypatch, error, message):
    def refuse(*args, **kwargs):
        raise bare(error)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(CredaxError, match=message):
        _ = LocalAgent("a", "owner/name", revision="v2").identity


def test_the_hub_is_asked_for_weights_late_and_at_one_commit(agent, folder, tmp_path, monkeypatch):
    snapshot, asked = tmp_path / "abc123", []
    snapshot.mkdir()

    def download(model, revision, allow_patterns):
        asked.append(revision)
        for pattern in allow_patterns:
            for path in folder.glob(pattern):
                shutil.copy(path, snapshot)
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert LocalAgent("a", "owner/name").identity.revision == "abc123"
    assert not list(snapshot.glob("*.safetensors"))
    assert score("owner/name") == score(agent.model)
    assert asked == [None, None, "abc123"]


def test_a_warm_cache_works_offline(agent, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--owner--name", "c" * 40
    shutil.copytree(agent.model, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert LocalAgent("a", "owner/name").identity.revision == commit
    assert score("owner/name") == score(agent.model)
    with pytest.raises(CredaxError, match="could not be downloaded"):
        score("owner/other")


def test_checkpoints_that_fit_stay_and_the_rest_load_in_turn(twins, monkeypatch):
    agents = [twins(family)[0] for family in ("qwen2", "qwen2.5", "mistral")]
    size, loads = 4 * agents[0]._config.parameters, []
    monkeypatch.setattr(weights, "_resident", {})
    monkeypatch.setattr(weights, "load_decoder", lambda found, *_: loads.append(found.model))

    def load_in_turn(memory):
        monkeypatch.setattr(weights, "device_memory", lambda: memory)
        weights._resident.clear()
        loads.clear()
        for agent in agents * 3:
            with agent._loaded():
                assert weights.spare_memory() > 0
        return len(loads)

    assert [load_in_turn(n * size) for n in (5, 3, 1.1)] == [3, 6, 9]
    with pytest.raises(CredaxError, match="GB a device in float32"):
        load_in_turn(size / 2)


def test_an_evicted_checkpoint_frees_its_memory_at_once(agent, folder, monkeypatch):
    monkeypatch.setattr(weights, "_resident", {})
    monkeypatch.setattr(weights, "device_memory", lambda: 6 * agent._config.parameters)
    score(agent.model)
    with agent._loaded() as loaded:
        matrix = weakref.ref(loaded[0].blocks[0].mlp.up.weight.get_value())
    del loaded
    assert matrix() is not None
    score(folder)
    assert matrix() is None
