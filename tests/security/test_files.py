"""The key file and the token file, as people edit them, and the commands on tokens."""

import pytest

from checkpointd import AccessDeniedError, Client
from checkpointd_server.api.key_file import parse_keys
from checkpointd_server.api.tokens import Tokens, digest, issue
from tests.operations.waiting import until
from tests.support.servers import ServerProcess


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip(),
        lambda text: f"# clés\n\n  {text}\n\n",
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "\xa0"),
        str.upper,
    ],
)
def test_a_key_file_as_an_editor_saves_it_has_the_same_keys_and_takes_another(key_file, command, save):
    keys = parse_keys(key_file.read_bytes())
    key_file.write_bytes(save(key_file.read_text()).encode())
    command("key", "--keys", key_file)
    after = list(parse_keys(key_file.read_bytes()).items())
    assert len(after) == 2 and dict(after[:1]) == keys
    assert key_file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda name, key: f"# ours\n{name} {key[:-1]}".encode(), "line 2: write the id"),
        (lambda name, key: f"{name} {key[:40]}\n{key[40:]}".encode(), "line 1: write the id"),
        (lambda name, key: key.encode(), "line 1: write the id"),
        (lambda name, key: f"{name} {key[:-1]}{int(key[-1], 16) ^ 1:x}".encode(), "line 1: the key does not go with"),
        (lambda name, key: f"{name} {key}".encode("utf-16"), "save it as UTF-8"),
        (lambda name, key: b"# to do\n", "holds no key"),
    ],
)
def test_a_bad_key_file_is_named_by_its_line_and_never_quoted(key_file, command, spoil, message):
    name, key = key_file.read_text().split()[:2]
    key_file.write_bytes(spoil(name, key))
    said = command("keys", "--keys", key_file, fails=True)
    assert message in said and key[12:30] not in said


@pytest.mark.parametrize("end", ["2030-01-31", "2030-01-31T00:00Z", "2030-01-31t02:00:00+02:00"])
def test_an_expiry_is_in_utc_unless_it_says_otherwise(end):
    token, line = issue("bot", "acme", "Admin")
    assert Tokens(f"{line} expires:{end}".encode()).find(digest(token)) == ("bot", "acme", "admin", 1896048000)
    with pytest.raises(ValueError, match="line 1: write the expiry"):
        Tokens(f"{line} expires:31.1.2030".encode())


def test_tokens_expire_are_listed_and_are_revoked_on_a_running_server(tmp_path, command):
    path = tmp_path / "tokens"
    first, second = (command("token", "bot", "--tokens", path, "--expires", "90d").strip() for _ in range(2))
    path.write_bytes(b"\xef\xbb\xbf# ours\r\n" + path.read_bytes())

    def refusal(token):
        with Client(server.address, token=token) as client:
            try:
                client.get("T")
            except AccessDeniedError as error:
                return str(error)

    with ServerProcess("memory://", "--tokens", path) as server:
        brief = command("token", "guest", "--tokens", path, "--access", "admin", "--expires", "1s").strip()
        until(lambda: "'guest' has expired" in (refusal(brief) or ""))
        listed = command("tokens", "--tokens", path)
        assert listed.count("bot") == 2 and listed.count("(expired)") == 1
        first_id = digest(first).hex()[:8]
        assert first_id in listed and first_id in command("revoke", "bot", "--tokens", path, fails=True)
        assert first not in command("revoke", first, "--tokens", path, fails=True)
        command("revoke", first_id, "--tokens", path)
        until(lambda: refusal(first))
        assert not refusal(second) and path.read_bytes().startswith(b"\xef\xbb\xbf# ours\r\n")
        assert not any(token in server.log + listed for token in (first, second, brief))
