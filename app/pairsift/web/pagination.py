"""Pagination of long lists."""

from typing import Annotated, NamedTuple

from fastapi import Query

PageQuery = Annotated[int, Query(ge=1)]
OffsetQuery = Annotated[int, Query(ge=0, le=10**9)]
LimitQuery = Annotated[int, Query(ge=1, le=10_000)]


class Page(NamedTuple):
    # 1-based.
    number: int
    last: int
    span: slice


def compute_page(item_count: int, requested_page: int, page_size: int) -> Page:
    """Clamp `requested_page` to the last page, since the list may have shrunk."""
    last_page = max(1, -(-item_count // page_size))
    number = min(requested_page, last_page)
    return Page(number, last_page, slice((number - 1) * page_size, number * page_size))
