"""Parallel writing of a split's row groups as Parquet shards. Each shard is verified while later ones are written."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path

from pairsift.formats.parquet.row_groups import RowGroup
from pairsift.formats.parquet.shard_writer import ShardConfig, ShardWriter

TARGET_SHARD_BYTES = 450_000_000
WRITER_THREAD_COUNT = 2
VERIFIER_THREAD_COUNT = 2
# Backpressure limits on submitted, unwritten groups. With screenshots, they cover the text of more than one shard.
MAX_PENDING_BYTES = 32_000_000
MAX_PENDING_RECORD_COUNT = 5000

# Receives the number of pending records. An exception from it stops the writing.
BacklogCallback = Callable[[int], None]


def write_shards(
    groups: Iterable[RowGroup], directory: Path, split: str, config: ShardConfig, on_backlog: BacklogCallback
) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with closing(_WriterPool(on_backlog)) as pool:
        shard, byte_count, text_byte_count = None, 0, 0
        for group in groups:
            if shard is None:
                shard = ShardWriter(directory / f"{split}-{len(pool.shards)}.partial", config)
                pool.shards.append(shard)
            pool.submit_group(group)
            byte_count += group.image_byte_count + group.text_byte_count
            text_byte_count += group.text_byte_count
            # The compression ratio of text is unknown, so a shard with much text is measured on disk.
            if byte_count >= TARGET_SHARD_BYTES and text_byte_count > TARGET_SHARD_BYTES // 10:
                pool.flush()
                byte_count, text_byte_count = shard.path.stat().st_size, 0
            if byte_count >= TARGET_SHARD_BYTES:
                pool.finish_shard()
                shard, byte_count, text_byte_count = None, 0, 0
        if shard:
            pool.finish_shard()
        pool.wait_for_verification()
    for index, shard in enumerate(pool.shards):
        shard.path.rename(directory / f"{split}-{index:05d}-of-{len(pool.shards):05d}.parquet")


class _WriterPool:
    """Submits work for the last of `shards`. Each shard is bound to one thread, so its groups stay in order."""

    def __init__(self, on_backlog: BacklogCallback) -> None:
        self.shards: list[ShardWriter] = []
        self._on_backlog = on_backlog
        self._writers = [ThreadPoolExecutor(1) for _ in range(WRITER_THREAD_COUNT)]
        self._verifiers = ThreadPoolExecutor(VERIFIER_THREAD_COUNT)
        self._pending_groups: dict[Future[None], RowGroup] = {}
        self._verifications: list[Future[list[Future[None]]]] = []

    def submit_group(self, group: RowGroup) -> None:
        self._pending_groups[self._writer.submit(self.shards[-1].write_group, group)] = group
        self._wait_until(self._has_capacity)

    def flush(self) -> None:
        self._wait_until(lambda: not self._pending_groups)

    def finish_shard(self) -> None:
        shard = self.shards[-1]
        future = self._writer.submit(lambda: [self._verifiers.submit(verify) for verify in shard.finish_shard()])
        self._verifications.append(future)

    def wait_for_verification(self) -> None:
        self.flush()
        for shard_verification in self._verifications:
            for group_verification in shard_verification.result():
                group_verification.result()

    def close(self) -> None:
        for executor in (*self._writers, self._verifiers):
            executor.shutdown(wait=False, cancel_futures=True)
        for executor in (*self._writers, self._verifiers):
            executor.shutdown()
        for shard in self.shards:
            # A shard is still open only after an error, which a failing `close` must not mask.
            with suppress(Exception):
                shard.close()

    @property
    def _writer(self) -> ThreadPoolExecutor:
        return self._writers[len(self.shards) % WRITER_THREAD_COUNT]

    @property
    def _pending_record_count(self) -> int:
        return sum(len(group.records) for group in self._pending_groups.values())

    def _has_capacity(self) -> bool:
        byte_count = sum(group.resident_byte_count for group in self._pending_groups.values())
        is_within_limits = byte_count <= MAX_PENDING_BYTES and self._pending_record_count <= MAX_PENDING_RECORD_COUNT
        return is_within_limits or len(self._pending_groups) <= 1

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        while True:
            for future in [future for future in self._pending_groups if future.done()]:
                del self._pending_groups[future]
                future.result()
            self._on_backlog(self._pending_record_count)
            if condition():
                return
            wait(self._pending_groups, return_when=FIRST_COMPLETED)
