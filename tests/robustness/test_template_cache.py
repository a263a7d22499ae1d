import errno
import tempfile

from pairsift.web import templating


def test_pages_render_when_bytecode_cache_is_unwritable(client, monkeypatch, tmp_path):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(templating.templates.bytecode_cache, "directory", str(tmp_path))
    monkeypatch.setattr(tempfile, "NamedTemporaryFile", raise_disk_full)
    monkeypatch.setattr(tempfile, "gettempdir", raise_disk_full)
    templating.templates.cache.clear()
    assert client.get("/").status_code == 200
    assert templating._create_bytecode_cache() is None
