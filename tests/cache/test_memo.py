from contextlib import closing

import diskcache
import pytest

from ims.cache.memo import Memo
from ims.values import Size


class Explosive:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_value_outlives_its_process(tmp_path):
    Memo(tmp_path).set("key", Size(1, 2))
    assert Memo(tmp_path).get("key", Size) == Size(1, 2)


def test_pickled_entry_is_never_loaded(tmp_path):
    with diskcache.Cache(str(tmp_path / "memo")) as cache:
        cache.set("key", Explosive(tmp_path / "ran"))
    assert Memo(tmp_path / "memo").get("key", Size) is None
    assert not (tmp_path / "ran").exists()


def test_entry_of_another_shape_is_a_miss(tmp_path):
    memo = Memo(tmp_path)
    memo.set("key", "text")
    assert memo.get("key", Size) is None


def test_damaged_database_is_started_afresh(tmp_path):
    (tmp_path / "cache.db").write_bytes(b"not a database" * 100)
    memo = Memo(tmp_path)
    memo.set("key", Size(1, 2))
    assert memo.get("key", Size) == Size(1, 2)


@pytest.mark.parametrize("kept", [0, 0.01, 0.3, 0.6, 0.95])
@pytest.mark.parametrize("zeroed", [False, True])
def test_database_that_lost_its_end_gives_no_wrong_value_and_heals(tmp_path, kept, zeroed):
    values = {str(number): f"{number:200}" for number in range(300)}
    with closing(Memo(tmp_path)) as memo:
        for key, value in values.items():
            memo.set(key, value)
    whole = (tmp_path / "cache.db").read_bytes()
    rest = whole[: int(len(whole) * kept)]
    (tmp_path / "cache.db").write_bytes(rest.ljust(len(whole) * zeroed, b"\0"))
    for _ in range(2):
        with closing(Memo(tmp_path)) as memo:
            assert all(memo.get(key, str) in (None, value) for key, value in values.items())
            memo.set("299", values["299"])
    assert Memo(tmp_path).get("299", str) == values["299"]
