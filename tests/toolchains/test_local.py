from ims.cache.memo import Memo
from ims.toolchains.local import LocalCompilers
from tests.support import faulty_gcc


def test_links_to_one_driver_are_one_compiler(tmp_path, monkeypatch):
    gcc = faulty_gcc(tmp_path / "gcc", ":")
    (tmp_path / "gcc-12").symlink_to(gcc)
    (tmp_path / "gcc-12.2").hardlink_to(gcc)
    monkeypatch.setattr("os.get_exec_path", lambda *_: [str(tmp_path)])
    found = LocalCompilers(tmp_path / "added.txt", Memo(tmp_path / "memo")).find()
    assert [each.command for each in found] == [(str(gcc),)]
