from pydantic import BaseModel


class TaskData(BaseModel):
    """The fields of each task_data.json. Tasks with tests of their own need none."""

    expected: str | None = None
