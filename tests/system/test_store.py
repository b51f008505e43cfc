import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_worker.protocol.errors import ArtifactError
from gpu_worker.store import (
    ArtifactStore,
    Cipher,
    DecryptionError,
    StoreUnavailable,
    generate_key,
    open_store,
)

OLD, NEW = generate_key(), generate_key()
quick = settings(max_examples=50, derandomize=True, deadline=None)


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return open_store(str(tmp_path / "store"))
    s3 = request.getfixturevalue("s3")
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    return open_store(s3.new_prefix())


@quick
@given(st.binary())
def test_an_old_key_still_decrypts_until_it_is_removed(data):
    message, rotated = Cipher([OLD]).encrypt(data), Cipher([NEW, OLD])
    assert rotated.decrypt(message) == data
    assert not rotated.is_current(message)
    assert Cipher([NEW]).decrypt(rotated.encrypt(data)) == data
    with pytest.raises(DecryptionError, match="None of the configured keys"):
        Cipher([NEW]).decrypt(message)


@quick
@given(st.binary(max_size=32), st.data())
def test_any_change_to_a_message_is_noticed(data, draw):
    cipher = Cipher([NEW])
    message = bytearray(cipher.encrypt(data))
    place = draw.draw(st.integers(0, len(message) - 1))
    with pytest.raises(DecryptionError):
        cipher.decrypt(bytes(message[:place]))
    message[place] ^= 1
    with pytest.raises(DecryptionError):
        cipher.decrypt(bytes(message))


def test_the_stored_format_stays_readable():
    message = bytes.fromhex(
        "010f83ff33d9d7d7ccf62b2b884d12364aa0a521838aafcee49aefb53745b07bb11d2a4f2c2f72dc9f"
    )
    assert Cipher(["k" * 32]).decrypt(message) == b"kept"


@pytest.mark.parametrize("keys", [[], ["short"], [NEW, ""]])
def test_weak_keys_are_refused(keys):
    with pytest.raises(ValueError, match="at least 32"):
        Cipher(keys)


def test_objects_are_put_listed_and_deleted(store):
    store.check()
    assert list(store.list()) == []
    for key in ("a/1", "a/2", "ab/3", "a/1"):
        store.put(key, key.encode())
    assert store.get("a/1") == b"a/1"
    assert list(store.list("a/")) == ["a/1", "a/2"]
    assert sorted(store.list("a")) == ["a/1", "a/2", "ab/3"]
    store.delete("a/1")
    store.delete("a/1")
    assert store.get("a/1") is None
    assert list(store.list("a/")) == ["a/2"]


@pytest.mark.parametrize("key", ["", "../up", "/root", "a/../b", "a//b", ".hidden"])
def test_a_key_cannot_leave_the_store(tmp_path, key):
    with pytest.raises(ValueError, match="not an object key"):
        open_store(str(tmp_path / "store")).put(key, b"")


def test_a_reader_never_sees_part_of_an_object(store):
    versions = [os.urandom(500_000) for _ in range(2)]
    store.put("shared", versions[0])
    with ThreadPoolExecutor(2) as pool:
        writes = [pool.submit(store.put, "shared", versions[n % 2]) for n in range(10)]
        assert all(store.get("shared") in versions for _ in range(20))
    assert all(write.exception() is None for write in writes)


def test_deleting_erases_what_a_killed_writer_left(tmp_path):
    (tmp_path / ".report.a1b2c3d4").write_bytes(b"half")
    store = open_store(str(tmp_path))
    assert list(store.list()) == []
    store.delete("report")
    assert list(tmp_path.iterdir()) == []


def test_a_store_that_cannot_be_written_is_an_outage(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreUnavailable):
        open_store(str(tmp_path / "file")).put("a/b", b"")


@pytest.mark.parametrize("url", ["", "gs://bucket", "s3://"])
def test_an_unknown_kind_of_store_is_refused(url):
    with pytest.raises(ValueError, match="a folder or s3"):
        open_store(url)


def test_artifacts_are_encrypted_and_verified(store):
    cipher = Cipher([NEW])
    artifacts = ArtifactStore(store, cipher)
    digest = artifacts.put(b"plain weights")
    key = ArtifactStore.PREFIX + digest
    assert digest == hashlib.sha256(b"plain weights").hexdigest()
    assert artifacts.get(digest) == b"plain weights"
    assert b"plain weights" not in store.get(key)

    for stored, reason in [(cipher.encrypt(b"other"), "match its hash"), (b"junk", "be read")]:
        store.put(key, stored)
        with pytest.raises(ArtifactError, match=reason):
            artifacts.get(digest)
    artifacts.delete(digest)
    with pytest.raises(ArtifactError, match="missing"):
        artifacts.get(digest)
