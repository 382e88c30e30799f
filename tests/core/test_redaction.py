import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core import limits
from remit.core.redaction import recordable, redact

SECRET = "Zx9hunter2Qw8Er7Ty6Ui5Op4"


@pytest.mark.parametrize(
    "text",
    [
        "deploy --token {}",
        "deploy --api-key={}",
        "deploy --client-secret '{} and more'",
        "GITHUB_TOKEN={} gh release create",
        "PGPASSWORD={} psql",
        "export STRIPE_KEY={}",
        "psql postgres://app:{}@db.example.com/app",
        "git push https://{}@example.com/a.git",
        "curl -H 'Authorization: Bearer {}' example.com",
        "curl -H 'X-Api-Key: {}' example.com",
        "curl -u me:{} example.com",
        "curl 'example.com?a=1&access_token={}&b=2'",
        'curl -d \'{{"password": "{}"}}\'',
        "mysql -u root -p{} -e 'drop table a'",
        "docker login -u me -p {}",
        "redis-cli -a {} flushall",
        "aws configure set aws_secret_access_key {}",
        "cargo publish ghp_{}",
        "/tmp/sk-ant-{}/notes",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n{}",
    ],
)
def test_secrets_are_found_by_name_and_by_shape(text):
    assert SECRET not in redact(text.format(SECRET))


@pytest.mark.parametrize(
    "text",
    [
        "git push --force origin main",
        "/home/user/project/src/auth/token.py",
        "mkdir -p build",
        "gh auth token",
        "ssh -p 22 a",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@given(st.text(st.characters(), max_size=400))
def test_recorded_text_is_short_and_printable(text):
    recorded = recordable(text)
    assert recorded.isprintable()
    assert len(recorded) <= limits.TARGET_CHARS


def test_long_texts_that_differ_only_at_the_end_stay_different():
    assert recordable("a" * 9000 + "b") != recordable("a" * 9000 + "c")
