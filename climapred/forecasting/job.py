"""What a job file may say."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from climapred import limits, settings
from climapred.data import catalogue, files
from climapred.errors import SettingsError, unknown
from climapred.times import Step, duration_seconds
from climapred.verification.storage import SUFFIXES

ECMWF = "ecmwf"
# Where each output goes unless the job says: beside the store, and named after it.
_BESIDE = {"maps": ".maps", "scores": ".scores.csv", "status": ".status.json", "analyses": ".analyses"}


def _is_off(value: Any) -> bool:
    return value is False or (isinstance(value, str) and value.lower() in ("off", "no", "none", "false"))


def _span(text: str) -> str:
    Step.parse(text)
    return text


def _age(text: str) -> str:
    duration_seconds(text)
    return text


def _device(text: str) -> str:
    if text.partition(":")[0] not in (kinds := ("auto", "cpu", "cuda", "mps")):
        raise SettingsError(unknown("device", text, kinds))
    return text


Off = pydantic.BeforeValidator(lambda value: False if _is_off(value) else value)
Names = Annotated[
    list[str],
    pydantic.BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    pydantic.Field(min_length=1),
]
Text = Annotated[str, pydantic.Field(min_length=1)]
Span = Annotated[str, pydantic.AfterValidator(_span)]
Age = Annotated[str, pydantic.AfterValidator(_age)]


class Job(pydantic.BaseModel, extra="forbid"):
    """The keys of a job file. docs/jobs.md explains each."""

    data: Names
    model: Text
    out: Text
    variables: Names | None = None
    lead: Span | None = None
    members: int | None = pydantic.Field(None, ge=1, le=limits.MEMBERS)
    seed: int = pydantic.Field(0, ge=0)
    every: Span | None = None
    max_age: Annotated[Age | Literal[False] | None, Off] = None
    catch_up: Annotated[Span | Literal[False] | None, Off] = None
    regrid: Literal["conservative", "bilinear"] | None = None
    static: Names | None = None
    ecmwf_url: str = pydantic.Field("https://data.ecmwf.int/forecasts", pattern=r"^https?://")
    analyses: Text | None = None
    maps: Annotated[Text | Literal[False] | None, Off] = None
    scores: Annotated[Text | Literal[False] | None, Off] = None
    score_window: Span | None = None
    truth: Names | None = None
    status: Annotated[Text | Literal[False] | None, Off] = None
    device: Annotated[str, pydantic.AfterValidator(_device)] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    workers: int | None = pydantic.Field(None, ge=1)
    scheduler: str | None = None

    @classmethod
    def read(cls, source: str | os.PathLike[str] | Mapping[str, Any]) -> "Job":
        """The job in a file or a mapping, with every path filled in.

        Paths in a file are relative to that file, since a scheduler starts a job from anywhere.
        """
        if isinstance(source, Mapping):
            job, folder = settings.check(source, cls, "The job"), Path.cwd()
        else:
            job, folder = settings.read(source, cls), Path(source).expanduser().absolute().parent

        def placed(path: str) -> str:
            path = os.path.expandvars(path)
            if (unset := re.search(r"\$(\w+|\{\w+\})", path)) and not (folder / path).exists():
                raise SettingsError(
                    f"The job's path {path} needs {unset[0]}, which is not set. Schedulers set few "
                    "variables: set it where the job is started, or write the path out."
                )
            return path if files.is_url(path) else str(folder / Path(path).expanduser())

        job.model, job.out = placed(job.model), placed(job.out)
        for key in ("data", "static", "truth"):
            if (paths := getattr(job, key)) and not (key == "data" and job.live):
                named = [catalogue.is_name(path) and not (folder / path).exists() for path in paths]
                setattr(job, key, [p if name else placed(p) for p, name in zip(paths, named, strict=True)])
        for key, suffix in _BESIDE.items():
            if (path := getattr(job, key)) is not False:
                setattr(
                    job, key, placed(path) if path else job.out.rstrip("/").removesuffix(".zarr") + suffix
                )
        job._check_outputs()
        return job

    @property
    def live(self) -> bool:
        """Whether the input is ECMWF's open data."""
        return [name.lower() for name in self.data] == [ECMWF]

    def _check_outputs(self) -> None:
        for key in ("out", *_BESIDE):
            if files.is_url(path := getattr(self, key) or ""):
                raise SettingsError(f"{key} is {path}, but a job cannot write to object stores. Give a path.")
        if self.scores and Path(self.scores).suffix.lower() not in (suffixes := (*SUFFIXES, ".html")):
            raise SettingsError(f"scores is {self.scores}, but must end in {', '.join(suffixes)}.")
        if Path(self.out).resolve() in [Path(path).resolve() for path in self.data]:
            raise SettingsError(f"data and out are both {self.out}. Write the forecasts elsewhere.")
        written = [self.out, *([self.scores] if self.scores and self.scores.endswith(".nc") else [])]
        for folder in [] if self.live else self.data:
            for path in written:
                if Path(path).resolve().is_relative_to(Path(folder).resolve()):
                    raise SettingsError(
                        f"{path} lies inside the input folder {folder}, so the next cycle would read it as "
                        "input. Put it elsewhere."
                    )
