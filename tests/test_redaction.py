import pytest

from rlsweep.redaction import masked, masked_text, masked_yaml

RANDOM = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6"


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"token": "hunter2", "size": 3}, {"token": "***", "size": 3}),
        ({"db": {"Password": 1234}}, {"db": {"Password": "***"}}),
        ({"env_config.apiKey": ["a", "b"]}, {"env_config.apiKey": ["***", "***"]}),
        ({"AWS_SECRET_ACCESS_KEY": "x"}, {"AWS_SECRET_ACCESS_KEY": "***"}),
        ({"credentials": {"user": "me"}}, {"credentials": {"user": "***"}}),
        ({"weather_key": RANDOM}, {"weather_key": "***"}),
        ({"db": "postgres://me:p@ss@host/db"}, {"db": "postgres://me:***@host/db"}),
        ({"url": "http://host/a?n=1&token=abc&m=2"}, {"url": "http://host/a?n=1&token=***&m=2"}),
        ({"odbc": "Server=a;Pwd=abc;Db=c"}, {"odbc": "Server=a;Pwd=***;Db=c"}),
        ({"args": ["--password", "abc", "--fast"]}, {"args": ["--password", "***", "--fast"]}),
        ({"command": "sim --api-key abc -v"}, {"command": "sim --api-key *** -v"}),
        ({"header": f"Bearer {RANDOM}"}, {"header": "Bearer ***"}),
        ({"login": f"ghp_{RANDOM}"}, {"login": "***"}),
    ],
)
def test_a_secret_is_masked_by_its_key_or_its_form(given, shown):
    assert masked(given) == shown


def test_innocent_settings_stay():
    innocent = {
        **{"max_tokens": 5, "key_reward": 1.0, "has_key": True, "key": "red", "secret": 7},
        **{"token": 2, "pad_token": "<pad>", "token_file": "token.txt", "password": None},
        **{"use_password": False, "secret_word": "apple", "compass": "north", "author": "me"},
        **{"mask_key": "legal_actions_mask_v2", "url": "ssh://git@host:22/a", "shape": (2, 3)},
    }
    assert masked(innocent) == innocent


def test_a_message_loses_the_secrets_of_its_settings():
    settings = {"env_config": {"password": "hunter2", "db": "mysql://me:swordfish@host", "n": 1234}}
    text = masked_text("1234 logins with hunter2 or swordfish failed", settings)
    assert text == "1234 logins with *** or *** failed"
    assert masked_text("Shop(token='a b', size=3)") == "Shop(token='***', size=3)"


def test_a_file_keeps_all_but_its_secrets():
    text = """\
env: shop.py  # ünïcode
env_config:
  max_tokens: 5
  password: two words  # mine
  # token: older
  private_key: |
    first
    second
  db: {url: "postgres://me:abc@host/db"}
sweep:
  env_config.api_key: [one, two]
"""
    shown = text
    for secret in ("two words", "older", "|\n    first\n    second", "abc", "one", "two"):
        shown = shown.replace(secret, "***")
    assert masked_yaml(text) == shown
    assert masked_yaml("token: abc\n: [") == "token: ***\n: ["
