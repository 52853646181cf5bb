from pydantic import BaseModel


class TaskData(BaseModel):
    """This model checks each task_data.json. A task with tests of its own needs no such file."""

    expected: str | None = None
