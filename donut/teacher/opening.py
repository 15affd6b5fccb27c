"""Opens the kind of teacher that the settings name."""

from doctor import progress
from doctor.cache import Cache
from doctor.errors import DoctorError
from doctor.models.weights import Weights
from donut.teacher import TeacherSettings
from donut.teacher.base import Teacher
from donut.teacher.budget import Budget
from donut.teacher.local import Form, LocalTeacher, ReasonerTeacher


def open_teacher(settings: TeacherSettings, engine: str, form: Form, cache: Cache) -> Teacher:
    budget = Budget(cache, settings)
    if settings.base_url:
        if settings.teacher == TeacherSettings.teacher:
            progress.say(
                f"Asking {settings.base_url} for {settings.teacher}; --teacher names another."
            )
        from doctor.remote import Server
        from donut.teacher.remote import RemoteTeacher

        return RemoteTeacher(settings, Server(settings.base_url), form.check, cache, budget)
    if settings.batch or budget.has_prices:
        raise DoctorError("--batch and prices are for a teacher on a server; add --base-url.")
    weights = Weights.find(settings.teacher)
    kind = ReasonerTeacher if weights.manifest else LocalTeacher
    return kind(weights, engine, form, cache, budget)
