"""Saved views and task lists."""

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel


class SavedView(SQLModel, table=True):
    __tablename__ = "saved_view"

    name: str = Field(primary_key=True)
    filter: str
    sort: str = ""


class TaskList(SQLModel, table=True):
    """A named list of evaluation task ids."""

    __tablename__ = "task_list"

    name: str = Field(primary_key=True)
    task_ids: list[str] = Field(sa_type=JSON)
