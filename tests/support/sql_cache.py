"""One cache of compiled SQL for all engines. Otherwise each test's workspace would compile every statement again."""

from sqlalchemy.util import LRUCache
from sqlmodel import create_engine

from pairsift.store import database

MAX_STATEMENT_COUNT = 2000


def share_compiled_statements():
    # A cache key includes the dialect instance, which the first connection initializes.
    first_engine, compiled_cache = create_engine("sqlite://"), LRUCache(MAX_STATEMENT_COUNT)
    first_engine.connect().close()

    def create_engine_with_shared_cache(*arguments, **options):
        engine = create_engine(*arguments, **options, execution_options={"compiled_cache": compiled_cache})
        engine.dialect = first_engine.dialect
        return engine

    database.create_engine = create_engine_with_shared_cache
