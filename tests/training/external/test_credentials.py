import shlex

import pytest

from bench.training.external.credentials import Secrets
from bench.training.external.template import Template


@pytest.mark.parametrize(
    "command",
    [
        "env HF_TOKEN=planted python a.py",
        "env AWS_SECRET_ACCESS_KEY='planted and more' a",
        "a --api-key planted --lr 1",
        "a --hub_token=planted",
        "a --dbPassword planted",
        "a +logger.wandb.api_key=planted",
        "a --data s3://me:planted@bucket/x",
        "a --data 'https://host/x?a=1&token=planted&b=2'",
        "a --header 'Authorization: Bearer planted123'",
        """a --config '{{"api_key": "planted", "n": 1}}'""",
        "sh -c 'WANDB_KEY=planted python a.py --password planted2'",
        "a --token planted --token planted2",
    ],
)
def test_a_secret_leaves_the_command_and_still_reaches_the_program(command):
    secrets, words = Secrets(), shlex.split(command)
    masked = secrets.taken_from_words(words)
    assert "planted" not in " ".join(masked) + repr(secrets)
    assert Template.parse(shlex.join(masked)).filled({}, secrets.values) == Template(tuple(words)).filled({})
    assert Secrets().taken_from_words(masked) == masked
    assert "planted" not in secrets.scrubbed(f"Started with {words}")


@pytest.mark.parametrize(
    "command",
    [
        "a --max-tokens 100000 --tokenizer gpt2 --pad-token <pad> --sort_key length",
        "env TOKENIZERS_PARALLELISM=false a --use-auth-token --lr 1 --use_auth=true",
        "a --key {seed} --sig 0.25 https://host:80/a@b",
        "a --rank-key val_loss ssh://git@host/x",
    ],
)
def test_a_setting_stays(command):
    assert Secrets().taken_from_words(command.split()) == command.split()


def test_code_loses_its_secrets_alone():
    code = 'token = tokens[0]\nkey = "weights"\nkey = split(key)\nrng_key=key1234\nsecret = load2(path)\n'
    assert Secrets().scrubbed(code) == code
    for line in ('os.environ["HF_TOKEN"] = "planted"', "api_key: planted1", 'login(key="planted0123456789")'):
        assert "planted" not in Secrets().scrubbed(line)
