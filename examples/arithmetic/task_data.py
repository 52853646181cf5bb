from pydantic import BaseModel


class TaskData(BaseModel):
    """The fields of each row. A template's own model wins over the dataset's."""

    question: str
    result: float
