"""Opens the kind of teacher that the settings name."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from doctor import progress
from doctor.cache import Cache
from doctor.errors import DoctorError
from doctor.models.weights import Weights
from donut.cluster import Cluster
from donut.teacher import TeacherSettings
from donut.teacher.base import Teacher
from donut.teacher.budget import Budget
from donut.teacher.local import Form, LocalTeacher, ReasonerTeacher
from donut.teacher.spread import SpreadTeacher


def open_teacher(
    settings: TeacherSettings, engine: str, form: Form, cache: Cache, cluster: Cluster | None = None
) -> Teacher:
    budget = Budget(cache, settings)
    if settings.base_url:
        if settings.teacher == TeacherSettings.teacher:
            progress.say(
                f"Asking {settings.base_url} for {settings.teacher}; --teacher names another."
            )
        from doctor.remote import Server
        from donut.teacher.remote import RemoteTeacher

        return RemoteTeacher(
            settings, Server(settings.base_url, settings.key_variable), form.check, cache, budget
        )
    if settings.batch or budget.has_prices:
        raise DoctorError("--batch and prices are for a teacher on a server; add --base-url.")
    teacher = _local(settings.teacher, engine, form, cache, budget)
    return (
        SpreadTeacher(teacher, partial(_for_worker, settings.teacher, engine, form), cluster)
        if cluster
        else teacher
    )


def _local(name: str, engine: str, form: Form, cache: Cache, budget: Budget) -> LocalTeacher:
    weights = Weights.find(name)
    kind = ReasonerTeacher if weights.manifest else LocalTeacher
    return kind(weights, engine, form, cache, budget)


def _for_worker(name: str, engine: str, form: Form) -> LocalTeacher:
    """It keeps nothing and never stops: the process that started the build sees to both."""
    cache = _Forgetful()
    unchecked = replace(form, check=lambda answer: None)
    return _local(name, engine, unchecked, cache, Budget(cache, TeacherSettings()))


class _Forgetful(Cache):
    def __init__(self) -> None:
        super().__init__(None)

    def put(self, values: Mapping[str, object]) -> None:
        """Stores nothing."""
