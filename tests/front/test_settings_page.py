"""docs/settings.md says what the code does."""

import re

import pytest
import trustme

from tests.front.settings_page import PAGE, current_page
from tests.front.test_serve import triwire


def test_the_reference_is_what_the_declarations_give():
    assert PAGE.read_text() == current_page(), "run `make format`"


@pytest.mark.parametrize(
    "example", re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL), ids=len
)
def test_each_example_is_a_valid_file(tmp_path, example):
    (tmp_path / "triwire.toml").write_text(example)
    certificate = trustme.CA().issue_cert("localhost")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")

    ended = triwire("serve", "--check", "--config", tmp_path / "triwire.toml")

    assert (ended.returncode, ended.stderr) == (0, "")
