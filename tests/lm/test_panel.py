import subprocess
import sys

import pytest

from credax.errors import CredaxError
from credax.lm import Sampling, load_panel

REMOTE = '[agents.far]\nmodel = "m"\nurl = "http://127.0.0.1:8000/v1"\n'


def test_presets():
    tiny, reference = load_panel("tiny"), load_panel("reference")
    assert tiny.generators == tiny.scorers == ("smollm2-135m", "smollm2-360m")
    assert len(reference.scorers) == 3
    assert reference.sampling == Sampling(temperature=0.7, top_p=0.9, max_tokens=1024)


def test_a_file_named_like_a_preset_is_not_that_preset(tmp_path):
    (tmp_path / "tiny.toml").write_text(REMOTE)
    assert load_panel(tmp_path / "tiny.toml").preset is None
    assert load_panel("tiny").preset == "tiny"


def test_agents_score_by_likelihood_by_verdict_or_as_reward_models(tmp_path):
    (tmp_path / "p.toml").write_text(
        f'{REMOTE}score = "verdict"\ncost = 10\n'
        '[agents.both]\nmodel = "m"\nscore = ["likelihood", "verdict"]\ncost = 0.5\n'
        '[agents.rm]\nmodel = "m"\nscore = "reward"\n'
    )
    panel = load_panel(tmp_path / "p.toml")
    assert panel.generators == panel.verifiers == ("far", "both")
    assert (panel.scorers, panel.reward_models) == (("both",), ("rm",))
    assert panel.costs == {"far": 10, "both": 0.5}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_local_and_remote_agents_mix(tmp_path, encoding):
    (tmp_path / "weights").mkdir()
    path = tmp_path / "mine.toml"
    local = '[agents.near]\nmodel = "weights"\ngenerate = false\ndtype = "float16"\n'
    path.write_text(f"[sampling]\ntemperature = 1\n{local}{REMOTE}score = false", encoding)
    panel = load_panel(path, dtype="bfloat16")
    assert (panel.name, panel.generators, panel.scorers) == ("mine", ("far",), ("near",))
    assert panel.agents["near"].model == str(tmp_path.resolve() / "weights")
    assert panel.agents["near"].dtype == "bfloat16"
    assert panel.sampling.temperature == 1


def test_settings_that_change_replies_change_the_identity(tmp_path):
    def identity(text):
        (tmp_path / "p.toml").write_text(text)
        return load_panel(tmp_path / "p.toml").agents["far"].identity

    assert identity(REMOTE) == identity(REMOTE.replace("8000", "8001") + "concurrency = 2")
    assert identity(REMOTE) != identity(REMOTE + "extra = { min_p = 0.1 }")
    assert identity(REMOTE) != identity(REMOTE + 'revision = "june"')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[agents", "line 1|end of document"),
        ("", "agents: Field required"),
        ("version = 2\n" + REMOTE, "version 2 is unknown"),
        ('[agents.a]\nmodle = "m"', "agents.a.modle: unknown setting"),
        ('[agents.a]\nmodel = "m"\ndtype = "int8"', "dtype must be"),
        ("[sampling]\ntop_p = 0\n" + REMOTE, "top_p must be"),
        (REMOTE + 'score = "verdicts"', 'agents.far.score: give .*"verdict"'),
        (REMOTE + 'score = "reward"', "needs a local checkpoint"),
        ('[agents.a]\nmodel = "m"\nscore = "reward"\ngenerate = true', "cannot write"),
        ("[sampling]\ntop_k = 1.0\n" + REMOTE, "sampling.top_k"),
        ("[sampling]\ntopk = 1\n" + REMOTE, "sampling.topk: unknown setting"),
        ('[agents.a]\nmodel = "m"\nreward = true', "reward is an unknown setting"),
        ('[agents.a]\nmodel = "m"\nstop = "<end>"', "agents.a.stop"),
        ('[agents.a]\nmodel = "m"\nimage_size = 4096', "agents.a.image_size"),
        (REMOTE + 'retries = "5"', "agents.far.retries"),
        (REMOTE + "shard = true", "agents.far.shard: unknown setting"),
        (REMOTE + "cost = -1", "agents.far.cost"),
        (REMOTE + "concurrency = 0", "agents.far.concurrency"),
        (REMOTE + 'api_key = "sk-secret"', "api_key_env"),
        (REMOTE + 'api_key_env = "sk-secret"', "name of an environment variable"),
        (REMOTE.replace("//", "//me:sk-secret@"), "no login"),
        (REMOTE.replace("http://", ""), "url must look like"),
    ],
)
def test_a_mistake_names_the_file_and_never_a_key(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(CredaxError, match=f"p.toml: .*({message})") as error:
        load_panel(tmp_path / "p.toml")
    assert "sk-secret" not in str(error.value)


def test_an_unknown_name_lists_the_presets():
    with pytest.raises(CredaxError, match=r"reference, tiny"):
        load_panel("tinny")


def test_stored_scores_can_be_read_without_the_heavy_libraries():
    code = "import sys, credax.lm; print({'transformers', 'flax', 'httpx2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
