from concurrent.futures import ThreadPoolExecutor

import pytest

from smallfm.core.files import lock_directory, write_atomically
from tests.support.helpers import expect_error


def test_concurrent_writers_of_one_file_are_serialized(tmp_path):
    def write_digit(digit):
        with write_atomically(tmp_path / "file") as temporary_path:
            temporary_path.write_text(str(digit) * 1000)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_digit, range(10)))
    assert [len(set(path.read_text())) for path in tmp_path.iterdir()] == [1]


def test_failed_write_keeps_the_old_file_and_leaves_no_temporary_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyError), write_atomically(tmp_path / "file") as temporary_path:
        temporary_path.write_text("new")
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_directory_lock_is_reentrant_but_excludes_other_threads(tmp_path):
    def acquire_lock():
        with lock_directory(tmp_path):
            pass

    with lock_directory(tmp_path), ThreadPoolExecutor(1) as pool:
        acquire_lock()
        with expect_error("Another smallfm run"):
            pool.submit(acquire_lock).result()
