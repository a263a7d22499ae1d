import io
import os
import time
import zipfile

import pytest

from pairsift.formats.exports import zip_archive
from pairsift.formats.exports.zip_archive import VirtualZipArchive
from support import data


@pytest.fixture
def export_url(import_dataset, client):
    import_dataset(data.make_pairs(3))
    started = client.post("/api/datasets/set/exports", json={"where": "-row:1"})
    assert (started.status_code, started.json()["state"]) == (202, "running")
    url = f"/api/exports/{started.json()['id']}"
    while client.get(url).json()["state"] == "running":
        time.sleep(0.05)
    return url


def test_download_matches_export_directory_until_deletion(client, workspace, export_url):
    record, download = client.get(export_url).json(), client.get(f"{export_url}/download")
    assert (record["state"], record["rows"], record["left_out"]) == ("done", 2, {"filter": 1})
    assert int(download.headers["Content-Length"]) == len(download.content)
    directory = workspace.exports_directory / str(record["id"])
    with zipfile.ZipFile(io.BytesIO(download.content)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert files == {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }
    assert client.delete(export_url).is_success and not directory.exists()
    assert client.get(f"{export_url}/download").status_code == 404


def test_download_supports_byte_ranges(client, export_url):
    full_response = client.get(f"{export_url}/download")
    size, etag = len(full_response.content), full_response.headers["ETag"]
    assert client.head(f"{export_url}/download").headers["Content-Length"] == str(size)
    ranges = {
        "0-0": (0, 1),
        "17-": (17, size),
        "-30": (size - 30, size),
        "900-2500": (900, 2501),
        "5-99999999": (5, size),
    }
    for requested_range, (start, stop) in ranges.items():
        partial_response = client.get(
            f"{export_url}/download", headers={"Range": f"bytes={requested_range}", "If-Range": etag}
        )
        assert (partial_response.status_code, partial_response.content) == (206, full_response.content[start:stop])
        assert partial_response.headers["Content-Range"] == f"bytes {start}-{stop - 1}/{size}"
    assert client.get(f"{export_url}/download", headers={"Range": f"bytes={size}-"}).status_code == 416
    for ignored in ("bytes=9-3", "bytes=0-1,5-6", "pages=1-", "bytes=-"):
        assert client.get(f"{export_url}/download", headers={"Range": ignored}).content == full_response.content


def test_changed_export_is_sent_from_the_start(client, workspace, export_url):
    etag = client.head(f"{export_url}/download").headers["ETag"]
    next(workspace.exports_directory.glob("*/pairs.json")).write_text("[]")
    response = client.get(f"{export_url}/download", headers={"Range": "bytes=100-", "If-Range": etag})
    assert response.status_code == 200 and response.headers["ETag"] != etag
    assert zipfile.ZipFile(io.BytesIO(response.content)).read("pairs.json") == b"[]"


@pytest.mark.parametrize("body", [{"format": "csv"}, {"validation": 1}, {"where": "nope:1"}, {"folder": "x"}])
def test_invalid_request_starts_no_export(import_dataset, client, body):
    import_dataset(data.make_pairs(2))
    assert client.post("/api/datasets/set/exports", json=body).is_client_error
    assert client.get("/api/exports").json() == []


class ArchiveFile(io.RawIOBase):
    """An archive as a file, so that `zipfile` reads it by ranges."""

    def __init__(self, archive):
        self.archive, self.position = archive, 0

    def seekable(self):
        return True

    def seek(self, offset, whence=0):
        self.position = offset + (0, self.position, self.archive.size)[whence]
        return self.position

    def read(self, size=-1):
        content = b"".join(self.archive.read(self.position, self.archive.size if size < 0 else self.position + size))
        self.position += len(content)
        return content


def test_archive_supports_zip64_sizes_and_offsets(tmp_path, monkeypatch):
    # The CRC of the 4 GiB file takes seconds, and is not checked here.
    compute_crc32 = zip_archive._compute_crc32
    monkeypatch.setattr(zip_archive, "_compute_crc32", lambda file: 0 if file.size > 1 << 32 else compute_crc32(file))
    with (tmp_path / "a-large").open("wb") as sparse:
        sparse.seek(1 << 32)
        sparse.write(b"end")
    (tmp_path / "之后").write_text("after")
    os.utime(tmp_path / "之后", (0, 0))
    archive = VirtualZipArchive(tmp_path)
    with zipfile.ZipFile(ArchiveFile(archive)) as zip_file:
        large, after = zip_file.infolist()
        assert large.file_size == (1 << 32) + 3 and zip_file.read("之后") == b"after"
        assert b"".join(archive.read(after.header_offset - 4, after.header_offset)) == b"\0end"
