import pytest

from ims.config import load_settings
from ims.errors import UsageError
from ims.generation.consent import confirm_key_recipient
from ims.progress import Progress
from tests.support import Agreeable


def test_a_settings_file_sends_the_key_elsewhere_only_after_asking(tmp_path, monkeypatch):
    def confirm(url, progress):
        (tmp_path / "ims.toml").write_text(f"base_url = '{url}'\n")
        confirm_key_recipient(load_settings(), progress)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IMS_API_KEY", "hush")
    confirm("http://localhost:11434/v1", Progress())
    confirm("https://theirs.invalid/v1", Agreeable())
    with pytest.raises(UsageError, match=r"your API key to theirs\.invalid"):
        confirm("https://theirs.invalid/v1", Progress())
