"""A reason to distrust a result: one entry of a report's `warnings`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ResultWarning:
    code: str
    message: str

    def to_dict(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}
